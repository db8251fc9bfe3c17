$(eval $(call python_sample,ragged,cupy))

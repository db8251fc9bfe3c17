$(eval $(call python_sample,last_layer,cupy torch))

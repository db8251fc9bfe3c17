# This sample is C++, for the host back end too.
$(BUILD)/host/samples/raytrace/%.cu.o: samples/raytrace/%.cu
	$(call announce,CXX)
	$(Q)$(COMPILE_CXX) -std=c++17 -DDEVSYM_HOST -x c++ -c $< -o $@
raytrace_HOST_LIBS := -lstdc++

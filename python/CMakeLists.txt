# The extension module, with the library linked into it. pip runs this through pyproject.toml.
cmake_minimum_required(VERSION 3.18)
project(devsym_python LANGUAGES C CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
add_subdirectory(.. library EXCLUDE_FROM_ALL)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(_native NOMINSIZE ${sources})
target_include_directories(_native PRIVATE ../src) # for DLPack's structs
target_link_libraries(_native PRIVATE devsym::devsym_static Python::NumPy)
# Another copy of devsym in the process must not stand in for this one.
target_link_options(_native PRIVATE "LINKER:--exclude-libs,ALL")
install(TARGETS _native LIBRARY DESTINATION devsym)

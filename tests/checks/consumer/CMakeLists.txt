# A user's project. packaging.sh copies it out of the checkout, with samples/roundtrip.
cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(devsym ${WANTED_VERSION} REQUIRED)

foreach(library devsym devsym_static)
    add_executable(host_${library} main.c)
    target_compile_definitions(host_${library} PRIVATE DEVSYM_HOST)
    target_link_libraries(host_${library} PRIVATE devsym::${library})
endforeach()

if(TARGET devsym::mpi)
    find_package(MPI REQUIRED)
    add_executable(ranks ranks.c)
    target_link_libraries(ranks PRIVATE devsym::mpi MPI::MPI_C)
endif()

if(CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_ARCHITECTURES 75)
    enable_language(CUDA)
    add_executable(cuda_devsym main.cu)
    target_link_libraries(cuda_devsym PRIVATE devsym::devsym)
endif()

cmake_minimum_required(VERSION 3.16)
project(pqlink_example LANGUAGES C)

add_subdirectory(../../hybrid-kem/c pqlink)

add_executable(sensor uplink.c posix.c)
target_link_libraries(sensor PRIVATE pqlink::pqlink)

cmake_minimum_required(VERSION 3.16)
set(CMAKE_TOOLCHAIN_FILE "${CMAKE_CURRENT_SOURCE_DIR}/../mps2/toolchain.cmake")
project(pqlink_freertos LANGUAGES C)

set(FREERTOS_DIR "" CACHE PATH "The FreeRTOS kernel's sources, version 11")
set(LWIP_DIR "" CACHE PATH "lwIP's sources, version 2.2")
if(NOT EXISTS "${FREERTOS_DIR}/tasks.c" OR NOT EXISTS "${LWIP_DIR}/contrib/ports/freertos")
    message(FATAL_ERROR "Set FREERTOS_DIR to the kernel's sources, and LWIP_DIR to those of lwIP 2.2")
endif()
find_package(pqlink REQUIRED)
add_subdirectory(../mps2 mps2)

set(port "${FREERTOS_DIR}/portable/GCC/ARM_CM4F")
set(kernel tasks.c queue.c list.c event_groups.c portable/MemMang/heap_4.c)
list(TRANSFORM kernel PREPEND "${FREERTOS_DIR}/")
file(GLOB lwip "${LWIP_DIR}/src/core/*.c" "${LWIP_DIR}/src/core/ipv4/*.c")
add_library(system OBJECT ${kernel} "${port}/port.c" ${lwip} "${LWIP_DIR}/src/api/tcpip.c"
    "${LWIP_DIR}/src/netif/ethernet.c" "${LWIP_DIR}/contrib/ports/freertos/sys_arch.c")
target_include_directories(system SYSTEM PUBLIC
    . "${FREERTOS_DIR}/include" "${port}" "${LWIP_DIR}/src/include" "${LWIP_DIR}/contrib/ports/freertos/include")

add_executable(sensor main.c netif.c ../lwip.c ../uplink.c)
target_compile_options(sensor PRIVATE -std=c99 -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes)
target_link_libraries(sensor PRIVATE system mps2 pqlink::pqlink)

add_library(mps2 INTERFACE)
target_sources(mps2 INTERFACE start.c host.c ethernet.c)
target_include_directories(mps2 INTERFACE .)
target_link_options(mps2 INTERFACE "-T${CMAKE_CURRENT_SOURCE_DIR}/link.ld")

add_library(mps2_board INTERFACE)
target_sources(mps2_board INTERFACE board.c udp.c)
target_link_libraries(mps2_board INTERFACE mps2)
# The routine that starts a new image runs from RAM.
target_link_options(mps2_board INTERFACE -Wl,--no-warn-rwx-segments)

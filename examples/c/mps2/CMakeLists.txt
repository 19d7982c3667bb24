add_library(mps2 INTERFACE)
target_sources(mps2 INTERFACE start.c host.c ethernet.c)
target_include_directories(mps2 INTERFACE .)
target_link_options(mps2 INTERFACE "-T${CMAKE_CURRENT_SOURCE_DIR}/link.ld")

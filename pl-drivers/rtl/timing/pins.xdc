# Any three pins of the xc7z020clg400 will do, so long as the clock's can reach a global buffer.
set_property PACKAGE_PIN K17 [get_ports clk_i]
set_property PACKAGE_PIN G15 [get_ports serial_i]
set_property PACKAGE_PIN M14 [get_ports serial_o]
set_property IOSTANDARD LVCMOS33 [get_ports clk_i]
set_property IOSTANDARD LVCMOS33 [get_ports serial_i]
set_property IOSTANDARD LVCMOS33 [get_ports serial_o]

# Builds a Vivado project with pqlink's cores on a Zynq UltraScale+ or a Zynq-7000.
#
# NEVER RUN IN VIVADO OR ON A BOARD. It has run only in a plain Tcl shell, against dry_run.tcl.
#
#     vivado -mode batch -source block_design.tcl -tclargs BUILD_DIR PS_PRESET.tcl ?PART?
#
# PS_PRESET.tcl is yours: it sets the DDR, MIO and clock properties of the cell `$ps` for your board.

if {[llength $argv] ni {2 3}} {
    error "usage: -tclargs BUILD_DIR PS_PRESET.tcl ?PART?"
}
lassign [concat $argv xczu4ev-sfvc784-1-i] build preset part
set here [file dirname [file normalize [info script]]]
set rtl [file dirname $here]/rtl

# What differs between the families. On both, registers hang off the first general-purpose port, DMA
# goes through HP0, which no cache snoops, and one 100 MHz clock drives everything.
if {[string match xc7z* $part]} {
    set family {
        base 0x40000000 address_width 32 overlay pqlink-zynq7000.dtso ps processing_system7
        clock FCLK_CLK0 reset FCLK_RESET0_N interrupts IRQ_F2P
        control M_AXI_GP0 control_clock M_AXI_GP0_ACLK data S_AXI_HP0 data_clock S_AXI_HP0_ACLK
        settings {
            CONFIG.PCW_USE_M_AXI_GP0 1 CONFIG.PCW_USE_S_AXI_HP0 1
            CONFIG.PCW_USE_FABRIC_INTERRUPT 1 CONFIG.PCW_IRQ_F2P_INTR 1
            CONFIG.PCW_EN_CLK0_PORT 1 CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ 100
        }
    }
} else {
    set family {
        base 0xA4000000 address_width 64 overlay pqlink.dtso ps zynq_ultra_ps_e
        clock pl_clk0 reset pl_resetn0 interrupts pl_ps_irq0
        control M_AXI_HPM0_FPD control_clock maxihpm0_fpd_aclk data S_AXI_HP0_FPD data_clock saxihp0_fpd_aclk
        settings {
            CONFIG.PSU__USE__M_AXI_GP0 1 CONFIG.PSU__USE__M_AXI_GP1 0 CONFIG.PSU__USE__M_AXI_GP2 0
            CONFIG.PSU__USE__S_AXI_GP2 1 CONFIG.PSU__USE__IRQ0 1
            CONFIG.PSU__FPGA_PL0_ENABLE 1 CONFIG.PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ 100
        }
    }
}
array set chip $family

# Each core: its name, its directories under rtl/, its registers' offset, and the width of its streams.
# A core with streams gets an AXI DMA 64 KiB above it, and the next interrupt line.
# Keep the overlays and docs/guides/fpga-bring-up.md in step.
set cores {
    gcm   {gcm}                  0x00000 32
    trng  {trng ring/ultrascale} 0x20000 0
    mlkem {mlkem}                0x30000 64
}

# A block design cannot refer to a SystemVerilog module, so this wraps one in Verilog.
proc write_wrapper {source dir} {
    set top [file rootname [file tail $source]]
    set file [open $source]
    set text [read $file]
    close $file
    set pattern {^ +(input|output) +(?:wire|logic) +(\[[ 0-9:]+\] +)?(\w+),?$}
    foreach {_ direction range name} [regexp -all -inline -line $pattern $text] {
        lappend ports "    $direction wire $range$name"
        lappend connections "      .${name}($name)"
    }
    set file [open $dir/${top}_wrapper.v w]
    puts $file "module ${top}_wrapper (\n[join $ports ",\n"]\n);"
    puts $file "  $top u_core (\n[join $connections ",\n"]\n  );\nendmodule"
    close $file
    return $dir/${top}_wrapper.v
}

proc ip {kind name {settings {}}} {
    set cell [create_bd_cell -type ip -vlnv xilinx.com:ip:$kind $name]
    dict for {key value} $settings {
        lappend properties CONFIG.$key $value
    }
    if {[info exists properties]} {
        set_property -dict $properties $cell
    }
    return $cell
}

proc wire {from to} {
    connect_bd_net [get_bd_pins $from] [get_bd_pins $to]
}

proc bus {from to} {
    connect_bd_intf_net [get_bd_intf_pins $from] [get_bd_intf_pins $to]
}

# Puts a port's 4 KiB of registers at an offset, and lists the port for the interconnect.
proc registers {port offset} {
    lappend ::slaves $port [format 0x%X [expr {$::chip(base) + $offset}]]
}

file mkdir $build
create_project -force pqlink $build -part $part
add_files [glob $rtl/common/*.sv]
foreach {name dirs _ _} $cores {
    foreach dir $dirs {
        add_files [glob $rtl/$dir/*.sv]
    }
    add_files [write_wrapper $rtl/$name/pq_$name.sv $build]
}
add_files -fileset constrs_1 $here/rings.tcl
set_property used_in_synthesis false [get_files rings.tcl]

create_bd_design system
set ps [ip $chip(ps) ps]
if {$chip(ps) eq "processing_system7"} {
    apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 -config {make_external "FIXED_IO, DDR"} $ps
}
source $preset
set_property -dict $chip(settings) $ps
ip proc_sys_reset reset
wire ps/$chip(reset) reset/ext_reset_in

set clocked [list ps/$chip(control_clock) ps/$chip(data_clock) reset/slowest_sync_clk control/aclk data/aclk]
set resets {control/aresetn data/aresetn}
foreach {name _ offset width} $cores {
    create_bd_cell -type module -reference pq_${name}_wrapper $name
    registers $name/s_axi $offset
    lappend clocked $name/aclk
    lappend resets $name/aresetn
    if {$width == 0} {
        continue
    }

    # These settings are what axi_dma::Config::new assumes, on a Zynq-7000 with_narrow_addresses.
    set dma ${name}_dma
    ip axi_dma $dma [list \
        c_include_sg 1 c_sg_include_stscntrl_strm 0 c_sg_length_width 23 c_addr_width $chip(address_width) \
        c_m_axi_mm2s_data_width $width c_m_axis_mm2s_tdata_width $width \
        c_mm2s_burst_size 64 c_s2mm_burst_size 64]
    bus $dma/M_AXIS_MM2S $name/s_axis
    bus $name/m_axis $dma/S_AXIS_S2MM
    registers $dma/S_AXI_LITE [expr {$offset + 0x10000}]
    lappend masters $dma/M_AXI_SG $dma/M_AXI_MM2S $dma/M_AXI_S2MM
    lappend clocked $dma/s_axi_lite_aclk $dma/m_axi_sg_aclk $dma/m_axi_mm2s_aclk $dma/m_axi_s2mm_aclk
    lappend resets $dma/axi_resetn

    # UIO takes one interrupt a device.
    ip util_vector_logic ${name}_irq {C_OPERATION or C_SIZE 1}
    wire $dma/mm2s_introut ${name}_irq/Op1
    wire $dma/s2mm_introut ${name}_irq/Op2
    lappend interrupts ${name}_irq/Res
}

ip smartconnect control [list NUM_SI 1 NUM_MI [dict size $slaves]]
bus ps/$chip(control) control/S00_AXI
foreach port [dict keys $slaves] {
    bus control/[format M%02d_AXI [lsearch [dict keys $slaves] $port]] $port
}
ip smartconnect data [list NUM_SI [llength $masters] NUM_MI 1]
bus data/M00_AXI ps/$chip(data)
foreach port $masters {
    bus $port data/[format S%02d_AXI [lsearch $masters $port]]
}
ip xlconcat irqs [list NUM_PORTS [llength $interrupts]]
wire irqs/dout ps/$chip(interrupts)
foreach line $interrupts {
    wire $line irqs/In[lsearch $interrupts $line]
}
foreach pin $clocked {
    wire ps/$chip(clock) $pin
}
foreach pin $resets {
    wire reset/peripheral_aresetn $pin
}

dict for {port address} $slaves {
    assign_bd_address -offset $address -range 4K -target_address_space [get_bd_addr_spaces ps/Data] \
        [get_bd_addr_segs -of_objects [get_bd_intf_pins $port]]
}
assign_bd_address

validate_bd_design
save_bd_design
# The ring constraints name cells inside the design, so it is synthesised as a whole.
set_property synth_checkpoint_mode None [get_files system.bd]
add_files [make_wrapper -top -files [get_files system.bd]]
set_property top system_wrapper [current_fileset]

launch_runs impl_1 -to_step write_bitstream
wait_on_run impl_1
write_hw_platform -fixed -include_bit -force $build/pqlink.xsa

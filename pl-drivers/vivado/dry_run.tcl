# Runs block_design.tcl and rings.tcl in a plain Tcl shell, with Vivado's commands doing nothing.
#
#     tclsh dry_run.tcl BUILD_DIR PART
#
# This finds mistakes of Tcl, writes the Verilog wrappers, and compares the address map with the
# overlay's. It cannot tell whether Vivado would accept a single command.

proc get_cells {args} {
    set pattern [lindex $args end]
    if {[regexp {ring_(\d)/\*} $pattern _ channel]} {
        return [lrepeat [expr {5 + 2 * $channel}] lut]
    }
    return [regsub {.*g_channel\?(\d).*} $pattern {ring_\1}]
}

proc get_property {name object} {
    return $::part
}

foreach command {
    add_cells_to_pblock add_files apply_bd_automation current_design
    assign_bd_address connect_bd_intf_net connect_bd_net
    create_bd_cell create_bd_design create_pblock create_project current_fileset
    get_bd_addr_segs get_bd_addr_spaces get_bd_intf_pins get_bd_pins get_files get_nets get_pins
    get_sites launch_runs make_wrapper resize_pblock save_bd_design set_disable_timing
    set_false_path set_property validate_bd_design wait_on_run write_hw_platform
} {
    proc $command {args} {}
}

set argv [list [lindex $argv 0] /dev/null [lindex $argv 1]]
source [file dirname [info script]]/block_design.tcl
source $here/rings.tcl

set file [open $here/$chip(overlay)]
set overlay [read $file]
close $file
dict for {port address} $slaves {
    if {![regexp "reg = <(0x0 )?[string tolower $address] (0x0 )?0x1000>" $overlay]} {
        error "$chip(overlay) has no node for $port at $address"
    }
}

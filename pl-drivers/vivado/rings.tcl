# Keeps the four ring oscillators alive, fixed and apart on an XCZU4EV or an XC7Z020.
#
# NEVER RUN IN VIVADO OR ON A BOARD. It has run only in a plain Tcl shell, against dry_run.tcl.
#
# Each ring is a column of slices, one LUT in each, in a clock region of its own and inside two
# slices of empty fabric. Moving a ring changes its frequency and jitter: assess it again.

set guard 2
# Each ring's channel, its stages, and its first slice. The XC7Z020's processor lies left of X26.
if {[string match xc7z* [get_property PART [current_design]]]} {
    set places {0 5 36 20   1 7 96 70   2 9 36 120   3 11 96 120}
} else {
    set places {0 5 20 24   1 7 44 84   2 9 20 144   3 11 44 204}
}
foreach {channel stages x y} $places {
    # In a -filter pattern, ? stands for a bracket of the generate block's name.
    set ring [get_cells -hierarchical -filter "NAME =~ *g_channel?$channel?.u_channel/u_ring"]
    set luts [get_cells -hierarchical -filter "NAME =~ $ring/* && DONT_TOUCH && REF_NAME =~ LUT*"]
    if {[llength $luts] != $stages} {
        error "ring $channel has [llength $luts] of its $stages stages"
    }

    set row $y
    foreach lut [lsort -dictionary $luts] {
        set_property BEL A6LUT $lut
        set_property LOC SLICE_X${x}Y$row $lut
        set_property LOCK_PINS {I0:A6} $lut
        incr row
    }

    # The waiver covers this loop alone; DRC LUTLP-1 still guards the rest of the design.
    set gate [get_cells $ring/u_gate]
    set_property ALLOW_COMBINATORIAL_LOOPS TRUE [get_nets -of_objects [get_pins $gate/O]]
    set_disable_timing -from I0 -to O $gate
    set_false_path -through [get_pins $gate/I1]
    set_false_path -to [get_pins -hierarchical -filter "NAME =~ $ring/*_sync_q_reg?0?/D"]

    # The second column holds the ripple counter and the synchronisers.
    set right [expr {$x + 1}]
    set top [expr {$y + $stages - 1}]
    set pblock [create_pblock ring_$stages]
    resize_pblock $pblock -add SLICE_X${x}Y$y:SLICE_X${right}Y$top
    add_cells_to_pblock $pblock $ring
    set_property -dict {IS_SOFT FALSE EXCLUDE_PLACEMENT TRUE CONTAIN_ROUTING TRUE} $pblock

    for {set i [expr {$x - $guard}]} {$i <= $right + $guard} {incr i} {
        for {set j [expr {$y - $guard}]} {$j <= $top + $guard} {incr j} {
            if {$i < $x || $i > $right || $j < $y || $j > $top} {
                set_property PROHIBIT TRUE [get_sites SLICE_X${i}Y$j]
            }
        }
    }
}

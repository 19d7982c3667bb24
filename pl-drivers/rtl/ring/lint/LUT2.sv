`default_nettype none

// The primitive's behaviour, so that Verilator can lint the real ring.
module LUT2 #(
    parameter logic [3:0] INIT = '0
) (
    input  wire I0,
    input  wire I1,
    output wire O
);
  assign O = INIT[{I1, I0}];
endmodule

`default_nettype wire

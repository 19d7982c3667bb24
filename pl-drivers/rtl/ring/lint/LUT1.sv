`default_nettype none

// The primitive's behaviour, so that Verilator can lint the real ring.
module LUT1 #(
    parameter logic [1:0] INIT = '0
) (
    input  wire I0,
    output wire O
);
  assign O = INIT[I0];
endmodule

`default_nettype wire

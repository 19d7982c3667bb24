`default_nettype none

// Stands in for a ring oscillator in simulation. The jitter model is sim/cores/trng/src/ring.rs.
module pq_trng_ring #(
    parameter int Stages = 5
) (
    input wire clk_i,
    input wire enable_i,

    output logic sample_o,
    output logic slow_o
);
  import "DPI-C" function byte pq_ring_step(input int stages);

  // One variable takes the result, or the simulator would call the function for each part of a
  // concatenation. A stopped ring rests high, as the NAND leaves it.
  logic [1:0] levels_q;
  always_ff @(posedge clk_i) begin
    if (enable_i) levels_q <= 2'(pq_ring_step(Stages));
    else levels_q <= levels_q | 2'b01;
  end
  assign {slow_o, sample_o} = levels_q;
endmodule

`default_nettype wire

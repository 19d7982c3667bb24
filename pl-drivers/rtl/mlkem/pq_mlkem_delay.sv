`default_nettype none

// A delay of Cycles clocks. It has no reset, so that it fits shift-register LUTs.
//
// Each run of up to 32 cycles ends in a flip-flop, since such a LUT's own output is slow and
// nextpnr cannot route the cascade from one to the next.
module pq_mlkem_delay #(
    parameter int Width  = 12,
    parameter int Cycles = 1
) (
    input  wire              clk,
    input  wire  [Width-1:0] data_i,
    output logic [Width-1:0] data_o
);
  wire [Width-1:0] tap[Cycles+1];
  assign tap[0] = data_i;
  assign data_o = tap[Cycles];

  for (genvar n = 1; n <= Cycles; n++) begin : g_cycle
    if (n == Cycles || n % 32 == 0) begin : g_flip_flop
      logic [Width-1:0] data;
      (* keep *) always_ff @(posedge clk) data <= tap[n-1];
      assign tap[n] = data;
    end else begin : g_shift
      logic [Width-1:0] data;
      always_ff @(posedge clk) data <= tap[n-1];
      assign tap[n] = data;
    end
  end
endmodule

`default_nettype wire

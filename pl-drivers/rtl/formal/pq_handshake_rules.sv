`default_nettype none

// The source's half of a valid/ready channel (AMBA AXI, A3.1.2 and A3.2.1; AXI-Stream, 2.2): a reset
// clears `valid`, and otherwise what is offered stays, unchanged, until it is taken.
module pq_handshake_rules #(
    parameter int Width   = 1,
    parameter bit Assumed = 1'b0  // the source is the other party
) (
    input wire             clk_i,
    input wire             reset_i,
    input wire             valid_i,
    input wire             ready_i,
    input wire [Width-1:0] data_i
);
  logic was_reset = 1'b0, was_stalled = 1'b0;
  logic [Width-1:0] offered;

  always_ff @(posedge clk_i) begin
    was_reset <= reset_i;
    was_stalled <= valid_i && !ready_i && !reset_i;
    offered <= data_i;
  end

  wire kept = (!was_reset || !valid_i) && (!was_stalled || valid_i && data_i == offered);
  always_comb begin
    if (Assumed) assume (kept);
    else assert (kept);
  end
endmodule

`default_nettype wire

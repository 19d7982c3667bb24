`default_nettype none

// Counts a signal's rising edges over gates of 2^14 cycles.
module pq_trng_frequency (
    input wire clk_i,
    input wire clear_i,
    input wire signal_i,

    // The last whole gate's count, once measured_o is high.
    output logic [13:0] edges_o,
    output logic        measured_o
);
  logic previous_q;
  logic [13:0] gate_q, count_q;

  wire rose = signal_i && !previous_q;

  always_ff @(posedge clk_i) begin
    previous_q <= signal_i;
    gate_q <= gate_q + 14'd1;
    count_q <= (&gate_q ? '0 : count_q) + 14'(rose);
    if (&gate_q) {edges_o, measured_o} <= {count_q, 1'b1};
    if (clear_i) {gate_q, count_q, edges_o, measured_o} <= '0;
  end
endmodule

`default_nettype wire

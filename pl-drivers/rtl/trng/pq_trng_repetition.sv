`default_nettype none

// The total-failure test: the repetition count of SP 800-90B, 4.4.1, on every sample.
module pq_trng_repetition (
    input wire clk_i,
    input wire clear_i,

    input wire        valid_i,
    input wire        bit_i,
    // C in the standard; at least 2.
    input wire [15:0] cutoff_i,

    output logic failed_o
);
  logic previous_q;
  logic [15:0] count_q;  // B in the standard

  assign failed_o = count_q >= cutoff_i;

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      previous_q <= bit_i;
      count_q <= bit_i == previous_q ? count_q + 16'd1 : 16'd1;
    end
    if (clear_i) {previous_q, count_q} <= '0;
  end
endmodule

`default_nettype wire

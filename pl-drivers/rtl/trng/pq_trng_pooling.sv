`default_nettype none

// Pools the rings in two tiers. The first adds up every sample until each ring has given one; the
// second is von Neumann's corrector. It gives nothing unless all four rings are healthy.
module pq_trng_pooling (
    input wire clk_i,

    input wire [3:0] healthy_i,
    input wire [3:0] strobe_i,
    input wire [3:0] sample_i,

    output logic valid_o,
    output logic bit_o
);
  logic [3:0] seen_q;
  logic sum_q, paired_q;

  wire [3:0] seen = seen_q | strobe_i;
  wire sum = sum_q ^ (^(strobe_i & sample_i));

  always_ff @(posedge clk_i) begin
    {seen_q, sum_q} <= &seen ? '0 : {seen, sum};
    valid_o <= &seen && paired_q && sum != bit_o;
    if (&seen) begin
      paired_q <= !paired_q;
      if (!paired_q) bit_o <= sum;
    end
    if (!(&healthy_i)) {seen_q, sum_q, paired_q, valid_o} <= '0;
  end
endmodule

`default_nettype wire

`default_nettype none

// The adaptive sampling divider: one strobe every interval_i << backoff_o cycles.
//
// Its estimator counts transitions in windows of 1024 samples. A count outside 384 to 639, eight
// standard deviations from the ideal, means that too little jitter has gathered between samples,
// and doubles the interval. Only software makes it shorter again.
module pq_trng_sampler (
    input wire clk_i,
    input wire clear_i,

    input wire [15:0] interval_i,
    input wire        adaptive_i,
    input wire        set_backoff_i,
    input wire [ 2:0] backoff_i,
    input wire        bit_i,

    output logic       strobe_o,
    output logic [2:0] backoff_o
);
  logic [15:0] cycles_q;
  logic [6:0] ticks_q;
  logic [9:0] samples_q, transitions_q;
  logic previous_q;

  wire tick = cycles_q >= interval_i;
  wire due = tick && &(ticks_q | 7'h7f << backoff_o);
  wire window_end = strobe_o && &samples_q;
  wire poor = transitions_q[9:7] != 3'd3 && transitions_q[9:7] != 3'd4;

  always_ff @(posedge clk_i) begin
    cycles_q <= tick ? 16'd1 : cycles_q + 16'd1;
    if (tick) ticks_q <= due ? '0 : ticks_q + 7'd1;
    strobe_o <= due;

    if (strobe_o) begin
      previous_q <= bit_i;
      samples_q <= samples_q + 10'd1;
      transitions_q <= window_end ? '0 : transitions_q + 10'(bit_i != previous_q);
    end

    if (set_backoff_i) backoff_o <= backoff_i;
    else if (adaptive_i && window_end && poor && !(&backoff_o)) backoff_o <= backoff_o + 3'd1;

    if (clear_i) begin
      cycles_q <= 16'd1;
      {ticks_q, samples_q, transitions_q, previous_q, strobe_o} <= '0;
    end
  end
endmodule

`default_nettype wire

`default_nettype none

// The words that one packet needs from AES-256: the hash key H, the tag mask E(J0), and then the
// counter-mode keystream (SP 800-38D, 7.1).
//
// Two lanes share each round key and make two blocks in 14 cycles. Pair n has the counters 2n and
// 2n + 1. GCM has no use for counter 0, so that place computes H, which need not be stored.
module pq_gcm_keystream (
    input wire clk_i,

    // While high, everything derived from the key is cleared. The key's slot must be steady for two
    // cycles before it falls, and the nonce from when it falls.
    input wire        idle_i,
    input wire [95:0] nonce_i,

    // The key memory answers one cycle later.
    output logic [  3:0] round_o,
    input  wire  [127:0] round_key_i,

    output logic [31:0] word_o,
    output logic        valid_o,
    input  wire         take_i
);
  localparam logic [3:0] LastRound = 4'd14;

  logic [3:0] round_q;  // the round whose key is on round_key_i
  logic [27:0] pair_q;  // enough for 2^32 bytes
  logic [127:0] first_key_q, last_key_q;
  logic [255:0] shifted, blocks_q;
  logic [2:0] index_q;

  wire first = round_q == 4'd0;
  wire last = round_q == LastRound;
  wire advance = !(last && valid_o);

  always_comb begin
    if (idle_i) round_o = 4'd0;
    else if (!advance) round_o = round_q;
    else round_o = last ? 4'd1 : round_q + 4'd1;
  end

  for (genvar lane = 0; lane < 2; lane++) begin : g_lane
    pq_aes_lane u_lane (
        .clk_i,
        .enable_i(advance),
        .load_i(first || last),
        .block_i({lane == 0 && first ? 96'd0 : nonce_i, 3'd0, pair_q, lane == 1}),
        .first_key_i(first_key_q),
        .round_key_i,
        .shifted_o(shifted[255-128*lane-:128])
    );
  end

  // Adding the last round key after the multiplexer takes 32 gates and not 256.
  assign word_o = blocks_q[{~index_q, 5'd0}+:32] ^ last_key_q[{~index_q[1:0], 5'd0}+:32];

  always_ff @(posedge clk_i) begin
    round_q <= round_o;
    if (first) first_key_q <= round_key_i;
    if (first || last && advance) pair_q <= pair_q + 28'd1;
    if (last && advance) begin
      blocks_q <= shifted;
      last_key_q <= round_key_i;
      valid_o <= 1'b1;
    end
    if (take_i) begin
      index_q <= index_q + 3'd1;
      if (&index_q) valid_o <= 1'b0;
    end
    if (idle_i) begin
      pair_q <= '0;
      blocks_q <= '0;
      last_key_q <= '0;
      index_q <= '0;
      valid_o <= 1'b0;
    end
  end
endmodule

`default_nettype wire

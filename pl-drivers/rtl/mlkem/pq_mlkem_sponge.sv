`default_nettype none

// The sponge (FIPS 202, Algorithm 8) behind G, H, J, PRF and XOF. A job absorbs two runs of words
// from the store and a short suffix, and squeezes into the store or into the matrix sampler.
// Its description must hold from `start_i` to `done_o`.
module pq_mlkem_sponge (
    input wire clk,
    input wire rst,

    input  wire         start_i,
    input  wire  [ 4:0] rate_i,            // in lanes
    input  wire  [ 9:0] first_addr_i,
    input  wire  [ 9:0] first_words_i,
    input  wire  [ 9:0] second_addr_i,
    input  wire  [ 9:0] second_words_i,
    input  wire  [ 9:0] frontier_i,        // words from here on are not written yet
    input  wire  [23:0] suffix_i,          // the last bytes, the domain bits, and pad10*1's first 1
    input  wire         may_squeeze_i,
    input  wire         to_sampler_i,
    input  wire  [ 9:0] result_addr_i,
    input  wire  [ 9:0] result_words_i,
    input  wire         then_coins_i,      // four more words follow, for Coins
    output logic        done_o,
    output logic        working_o,

    output logic        read_o,
    output logic [ 9:0] read_addr_o,
    input  wire         read_granted_i,
    input  wire  [63:0] word_i,

    output logic        write_o,
    output logic [ 9:0] write_addr_o,
    input  wire         write_granted_i,
    output logic [63:0] word_o,

    output logic sample_o,
    input  wire  sampler_ready_i,
    input  wire  sampler_full_i
);
  localparam logic [2:0] Idle = 3'd0, Absorb = 3'd1, Suffix = 3'd2, Pad = 3'd3;
  localparam logic [2:0] Permute = 3'd4, Squeeze = 3'd5;

  logic [2:0] phase;
  logic [4:0] lane, absorb_lane;
  logic block_done, padded, word_due, input_left, result_last, last_round;
  logic [23:0] suffix;
  logic unused_last, unused_active;

  // Registered, because the store's arbitration hangs on them.
  logic may_squeeze, to_sampler;
  always_ff @(posedge clk) {may_squeeze, to_sampler} <= {may_squeeze_i, to_sampler_i};

  wire offering = phase == Squeeze && !block_done && may_squeeze;
  assign read_o = phase == Absorb && !block_done && input_left && read_addr_o < frontier_i;
  assign write_o = offering && !to_sampler;
  assign sample_o = offering && to_sampler;

  wire read = read_o && read_granted_i;
  wire wrote = write_o && write_granted_i;
  wire squeezed = wrote || sample_o && sampler_ready_i;
  assign done_o = sampler_full_i || wrote && result_last;
  assign working_o = phase == Absorb ? read || block_done || !input_left :
                     phase == Squeeze ? wrote || sample_o || block_done : phase != Idle;

  pq_mlkem_span source (
      .clk, .rst, .start_i,
      .first_addr_i, .first_words_i, .second_addr_i, .second_words_i,
      .step_i(read), .active_o(input_left), .addr_o(read_addr_o), .last_o(unused_last)
  );
  pq_mlkem_span result (
      .clk, .rst, .start_i,
      .first_addr_i(result_addr_i), .first_words_i(result_words_i),
      .second_addr_i(pq_mlkem_pkg::Coins), .second_words_i(then_coins_i ? 10'd4 : 10'd0),
      .step_i(wrote), .active_o(unused_active), .addr_o(write_addr_o), .last_o(result_last)
  );

  // A word lands in the state the cycle after its read, so before any permutation starts.
  pq_mlkem_keccak keccak (
      .clk,
      .clear_i(phase == Idle),
      .round_i(phase == Permute),
      .last_round_o(last_round),
      .absorb_i(word_due || phase == Suffix || phase == Pad),
      .absorb_lane_i(absorb_lane),
      .absorb_word_i(word_due ? word_i : {phase == Pad, 39'd0, suffix}),
      .squeeze_lane_i(lane),
      .squeeze_word_o(word_o)
  );

  always_ff @(posedge clk) begin
    word_due <= read;
    absorb_lane <= phase == Suffix ? rate_i - 5'd1 : lane;
    suffix <= phase == Suffix ? '0 : suffix_i;
    if (read || squeezed) {lane, block_done} <= {lane + 5'd1, lane == rate_i - 5'd1};

    case (phase)
      Idle: begin
        {lane, block_done, padded} <= '0;
        if (start_i) phase <= Absorb;
      end
      Absorb: begin
        if (block_done) phase <= Permute;
        else if (!input_left) phase <= Suffix;
      end
      Suffix: phase <= Pad;
      Pad: begin
        padded <= 1'b1;
        phase  <= Permute;
      end
      Permute: begin
        {lane, block_done} <= '0;
        if (last_round) phase <= padded ? Squeeze : Absorb;
      end
      default: if (block_done) phase <= Permute;
    endcase
    if (rst || done_o) phase <= Idle;
  end
endmodule

`default_nettype wire

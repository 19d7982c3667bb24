`default_nettype none

// What the sponge does, and when.
//
//   KeyGen   G, PRF for s and e, H
//   Load     H, compared with the key's own
//   Encaps   H, G, PRF for y, e1 and e2
//   Decaps   G, PRF for y, e1 and e2, J
//
// Whenever the next of these cannot start, the sponge samples an entry of the matrix instead.
module pq_mlkem_hash_schedule (
    input wire       clk,
    input wire       rst,
    input wire [1:0] op_i,
    input wire [2:0] k_i,

    input  wire  [9:0] received_to_i,
    input  wire        received_i,
    input  wire  [9:0] encoded_to_i,
    input  wire        decrypted_i,     // Decaps has its m'
    input  wire        encoded_i,       // every row is written, or compared
    input  wire  [4:0] matrix_count_i,
    output logic [3:0] noise_count_o,   // PRF outputs in the store
    output logic       finished_o,

    output logic        start_o,
    output logic [ 4:0] rate_o,
    output logic [ 9:0] first_addr_o,
    output logic [ 9:0] first_words_o,
    output logic [ 9:0] second_addr_o,
    output logic [ 9:0] second_words_o,
    output logic [ 9:0] frontier_o,
    output logic [23:0] suffix_o,
    output logic        may_squeeze_o,
    output logic        to_sampler_o,
    output logic [ 9:0] result_addr_o,
    output logic [ 9:0] result_words_o,
    output logic        then_coins_o,
    output logic [ 1:0] write_mode_o,
    input  wire         done_i
);
  localparam logic [2:0] G = 3'd0, H = 3'd1, J = 3'd2, Prf = 3'd3, Xof = 3'd4, None = 3'd5;
  localparam logic [7:0] Sha3 = 8'h06, Shake = 8'h1f;

  wire keygen = op_i == pq_mlkem_pkg::OpKeyGen;
  wire load = op_i == pq_mlkem_pkg::OpLoad;
  wire encaps = op_i == pq_mlkem_pkg::OpEncaps;
  wire decaps = op_i == pq_mlkem_pkg::OpDecaps;

  logic [2:0] next, job;
  logic [2:0] row, column;
  logic begun, running;
  wire [3:0] nonce = noise_count_o;
  wire [3:0] last_nonce = keygen ? {k_i, 1'b0} - 4'd1 : {k_i, 1'b0};
  wire matrix_done = load || row == k_i;
  assign finished_o = next == None && matrix_done;

  logic next_ready;
  always_comb begin
    case (next)
      G: next_ready = decaps ? decrypted_i : received_i;
      H: next_ready = !keygen || matrix_done;
      J: next_ready = matrix_done;
      Prf: next_ready = 1'b1;
      default: next_ready = 1'b0;
    endcase
  end

  // Decryption lasts as long as 2 k + 1 entries take. One more would keep G waiting.
  wire matrix_ready = !matrix_done && (next != G || decaps && matrix_count_i <= {1'b0, k_i, 1'b0});

  always_ff @(posedge clk) begin
    start_o <= 1'b0;
    if (!begun) begin
      begun <= 1'b1;
      next  <= load || encaps ? H : G;
    end else if (!running && (next_ready || matrix_ready)) begin
      job <= next_ready ? next : Xof;
      running <= 1'b1;
      start_o <= 1'b1;
    end

    if (done_i) begin
      running <= 1'b0;
      case (job)
        G: next <= Prf;
        H: next <= encaps ? G : None;
        Prf: begin
          noise_count_o <= nonce + 4'd1;
          if (nonce == last_nonce) next <= keygen ? H : decaps ? J : None;
        end
        Xof: begin
          column <= column == k_i - 3'd1 ? '0 : column + 3'd1;
          if (column == k_i - 3'd1) row <= row + 3'd1;
        end
        default: next <= None;
      endcase
    end

    if (rst) begin
      {begun, running, start_o, row, column, noise_count_o} <= '0;
      next <= G;
    end
  end

  assign to_sampler_o = job == Xof;
  assign then_coins_o = job == G;
  assign rate_o = job == G ? 5'd9 : job == Xof ? 5'd21 : 5'd17;
  // H follows ek into the store word by word.
  assign frontier_o = job != H ? pq_mlkem_pkg::Everything : keygen ? encoded_to_i : received_to_i;

  always_comb begin
    first_addr_o = pq_mlkem_pkg::Rho;
    first_words_o = 10'd4;
    second_addr_o = pq_mlkem_pkg::EkHash;
    second_words_o = '0;
    may_squeeze_o = 1'b1;
    result_addr_o = pq_mlkem_pkg::Secret;
    result_words_o = 10'd4;
    write_mode_o = pq_mlkem_pkg::Write;
    case (job)
      G: begin  // (rho, sigma) = G(d | k), or (K, r) = G(m | H(ek))
        first_addr_o = pq_mlkem_pkg::Message;
        suffix_o = keygen ? {8'd0, Sha3, 5'd0, k_i} : {16'd0, Sha3};
        if (keygen) result_addr_o = pq_mlkem_pkg::Rho;
        else second_words_o = 10'd4;
      end
      H: begin
        first_addr_o = pq_mlkem_pkg::ek_addr(k_i);
        first_words_o = pq_mlkem_pkg::ek_words(k_i);
        suffix_o = {16'd0, Sha3};
        result_addr_o = pq_mlkem_pkg::EkHash;
        if (load) begin  // the hash check of section 7.3
          may_squeeze_o = received_i;
          write_mode_o  = pq_mlkem_pkg::Compare;
        end
      end
      J: begin  // Algorithm 18, lines 7 to 11: J(z | c) replaces K if c' was not c
        first_addr_o = pq_mlkem_pkg::Z;
        second_addr_o = pq_mlkem_pkg::Ciphertext;
        second_words_o = pq_mlkem_pkg::ciphertext_words(k_i);
        suffix_o = {16'd0, Shake};
        may_squeeze_o = encoded_i;
        write_mode_o = pq_mlkem_pkg::WriteIfDiffered;
      end
      Prf: begin  // 64 eta bytes; eta is 3 only for ML-KEM-512's s, y and KeyGen's e
        first_addr_o = pq_mlkem_pkg::Coins;
        suffix_o = {8'd0, Shake, 4'd0, nonce};
        result_addr_o = pq_mlkem_pkg::Noise + {1'b0, nonce, 5'd0};
        result_words_o = k_i == 3'd2 && (keygen || nonce < 4'd2) ? 10'd24 : 10'd16;
      end
      default: begin  // A[i][j] = SampleNTT(rho | j | i), and encryption uses the transpose
        suffix_o = keygen ? {Shake, 5'd0, row, 5'd0, column} : {Shake, 5'd0, column, 5'd0, row};
      end
    endcase
  end
endmodule

`default_nettype wire

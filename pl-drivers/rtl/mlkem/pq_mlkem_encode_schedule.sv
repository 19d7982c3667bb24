`default_nettype none

// What becomes of each row of pq_mlkem_mac_schedule: what is added to it, and where it goes.
//
//   KeyGen   0 + s and A s + e, to the key
//   Encaps   t . y + e2 + mu to v, and A^T y + e1 to u
//   Decaps   v - s . u to m'; then as Encaps, but compared with the ciphertext
module pq_mlkem_encode_schedule (
    input wire       clk,
    input wire       rst,
    input wire [1:0] op_i,
    input wire [2:0] k_i,

    input  wire        valid_i,  // a pair reaches the encoder
    output logic [3:0] rows_o,

    // Addresses for the buffers.
    output logic [2:0] addend_o,
    output logic [2:0] message_o,
    output logic [6:0] pair_o,

    output logic       negate_o,
    output logic       with_addend_o,
    output logic       with_message_o,
    output logic [3:0] d_o,
    output logic [9:0] addr_o,
    output logic       compare_o
);
  wire keygen = op_i == pq_mlkem_pkg::OpKeyGen;
  wire decaps = op_i == pq_mlkem_pkg::OpDecaps;
  wire [3:0] k = {1'b0, k_i};

  logic [3:0] row;
  always_ff @(posedge clk) {row, pair_o} <= rst ? '0 : {row, pair_o} + 11'(valid_i);

  wire decrypting = decaps && row == 4'd0;
  wire [3:0] addend = row - 4'(decaps);
  wire is_v = !keygen && addend == 4'd0;

  assign rows_o = keygen ? k << 1 : op_i == pq_mlkem_pkg::OpLoad ? 4'd0 : k + 4'd1 + 4'(decaps);
  assign addend_o = addend[2:0];
  assign message_o = row[2:0];
  assign negate_o = decrypting;
  assign with_addend_o = !decrypting;
  assign with_message_o = decrypting || is_v;
  assign compare_o = decaps && !decrypting;

  always_comb begin
    if (keygen) {d_o, addr_o} = {4'd12, pq_mlkem_pkg::dk_addr(k_i) + 10'(row) * 10'd48};
    else if (decrypting) {d_o, addr_o} = {4'd1, pq_mlkem_pkg::Message};
    else if (is_v) {d_o, addr_o} = {pq_mlkem_pkg::dv(k_i), pq_mlkem_pkg::v_addr(k_i)};
    else {d_o, addr_o} = {pq_mlkem_pkg::du(k_i), pq_mlkem_pkg::u_addr(k_i, addend - 4'd1)};
  end
endmodule

`default_nettype wire

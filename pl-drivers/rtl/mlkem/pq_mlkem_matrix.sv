`default_nettype none

// SampleNTT (Algorithm 7) on four candidates a cycle, and the memory for the whole matrix.
// Entries are numbered in order of arrival. A read takes one cycle.
//
// This is the only place where data sets the pace, and the data comes from the public seed rho.
module pq_mlkem_matrix (
    input wire clk,
    input wire rst,

    input  wire         valid_i,
    input  wire  [63:0] word_i,
    output logic        ready_o,
    output logic        full_o,   // for one cycle, when an entry has its 256 coefficients
    output logic [ 4:0] count_o,

    input  wire  [ 3:0] read_entry_i,
    input  wire  [ 6:0] read_pair_i,
    output logic [23:0] pair_o
);
  // Three words make four groups of four candidates. A block of SHAKE128 is seven such rounds.
  logic [1:0] group;
  logic [47:0] rest, candidates;
  logic offered;
  assign ready_o = group != 2'd3;

  always_ff @(posedge clk) begin
    case (group)
      2'd0: candidates <= word_i[47:0];
      2'd1: candidates <= {word_i[31:0], rest[47:32]};
      2'd2: candidates <= {word_i[15:0], rest[47:16]};
      default: candidates <= rest;
    endcase
    if (valid_i) rest <= word_i[63:16];
    offered <= valid_i || !ready_o;
    if (valid_i || !ready_o) group <= group + 2'd1;
    if (rst || full_o) {group, offered} <= '0;
  end

  // Closes the gaps that rejected candidates leave.
  logic [47:0] closed, kept;
  logic [2:0] closed_count, kept_count;
  always_comb begin
    closed = '0;
    closed_count = '0;
    for (int n = 3; n >= 0; n--) begin
      if (candidates[12*n+:12] < 12'(pq_mlkem_pkg::Q)) begin
        closed = {closed[35:0], candidates[12*n+:12]};
        closed_count = closed_count + 3'd1;
      end
    end
  end

  logic [8:0] filled;
  assign full_o = filled[8];

  always_ff @(posedge clk) begin
    kept <= closed;
    kept_count <= offered ? closed_count : '0;
    filled <= filled + 9'(kept_count);
    if (rst || full_o) {kept_count, filled} <= '0;
    count_o <= rst ? '0 : count_o + 5'(full_o);
  end

  // Coefficient j lives in bank j mod 4, so that four in a row can be written at once.
  wire [11:0] kept_at[4], from_bank[4];
  for (genvar bank = 0; bank < 4; bank++) begin : g_bank
    logic [11:0] coefficients[1024];
    logic [11:0] coefficient;
    wire [1:0] place = 2'(bank) - filled[1:0];
    wire [6:0] row = filled[8:2] + 7'(3'(bank) < {1'b0, filled[1:0]});
    assign kept_at[bank]   = kept[12*bank+:12];
    assign from_bank[bank] = coefficient;

    always_ff @(posedge clk) begin
      if ({1'b0, place} < kept_count && !row[6])
        coefficients[{count_o[3:0], row[5:0]}] <= kept_at[place];
      coefficient <= coefficients[{read_entry_i, read_pair_i[6:1]}];
    end
  end

  logic odd_pair;
  always_ff @(posedge clk) odd_pair <= read_pair_i[0];
  assign pair_o = odd_pair ? {from_bank[3], from_bank[2]} : {from_bank[1], from_bank[0]};
endmodule

`default_nettype wire

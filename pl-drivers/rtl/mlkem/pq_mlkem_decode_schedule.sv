`default_nettype none

// What the decoder does, and when.
//
//   KeyGen                    s, e
//   Encaps                 t, y, mu, e2, e1
//   Decaps        u, s, v, t, y, mu, e2, e1
//
// u, y and KeyGen's s and e go through the NTT. The key's s and t are operands, e1 and e2 are
// addends, and v and mu are messages.
module pq_mlkem_decode_schedule (
    input wire       clk,
    input wire       rst,
    input wire [1:0] op_i,
    input wire [2:0] k_i,

    input  wire  [9:0] received_to_i,
    input  wire  [3:0] noise_count_i,
    output logic       finished_o,

    output logic       start_o,
    output logic [9:0] addr_o,
    output logic [3:0] d_o,
    output logic       binomial_o,
    output logic [1:0] target_o,
    input  wire        done_i
);
  localparam logic [3:0] U = 4'd0, S = 4'd1, V = 4'd2, T = 4'd3, Y = 4'd4, Mu = 4'd5;
  localparam logic [3:0] E2 = 4'd6, E1 = 4'd7, None = 4'd8;

  wire keygen = op_i == pq_mlkem_pkg::OpKeyGen;
  wire [3:0] k = {1'b0, k_i};

  logic [3:0] part, i, count, nonce;
  logic [9:0] addr;
  logic [3:0] d;
  logic [1:0] target;
  wire binomial = part == Y || part == E2 || part == E1;

  always_comb begin
    count = k;
    nonce = part == Y ? i : part == E1 ? k + i : k << 1;
    addr = pq_mlkem_pkg::Noise + {1'b0, nonce, 5'd0};
    d = 4'd4;
    target = pq_mlkem_pkg::ToAddends;
    case (part)
      U: begin
        addr = pq_mlkem_pkg::u_addr(k_i, i);
        d = pq_mlkem_pkg::du(k_i);
        target = pq_mlkem_pkg::ToNtt;
      end
      S, T: begin
        addr = (part == S ? pq_mlkem_pkg::dk_addr(k_i) : pq_mlkem_pkg::ek_addr(k_i)) + 10'(i) * 10'd48;
        d = 4'd12;
        target = pq_mlkem_pkg::ToOperands;
      end
      V, Mu: begin
        count = 4'd1;
        addr = part == V ? pq_mlkem_pkg::v_addr(k_i) : pq_mlkem_pkg::Message;
        d = part == V ? pq_mlkem_pkg::dv(k_i) : 4'd1;
        target = pq_mlkem_pkg::ToMessages;
      end
      Y: begin
        if (keygen) count = k << 1;
        if (k_i == 3'd2) d = 4'd6;
        target = pq_mlkem_pkg::ToNtt;
      end
      E2: count = 4'd1;
      default: ;
    endcase
  end

  localparam logic [1:0] Begin = 2'd0, Fetch = 2'd1, Await = 2'd2, Run = 2'd3;
  logic [1:0] phase;
  logic [3:0] needed_noise;
  // mu follows y, which could not exist before m did.
  wire ready = binomial_o ? noise_count_i > needed_noise :
                            addr_o + {4'd0, d_o, 2'd0} <= received_to_i;
  assign finished_o = part == None;

  always_ff @(posedge clk) begin
    start_o <= 1'b0;
    case (phase)
      Begin: begin
        part  <= keygen ? Y : op_i == pq_mlkem_pkg::OpEncaps ? T : op_i == pq_mlkem_pkg::OpDecaps ? U : None;
        phase <= Fetch;
      end
      Fetch: begin
        {addr_o, d_o, binomial_o, target_o, needed_noise} <= {addr, d, binomial, target, nonce};
        if (!finished_o) phase <= Await;
      end
      Await: if (ready) {start_o, phase} <= {1'b1, Run};
      default:
      if (done_i) begin
        i <= i + 4'd1 == count ? '0 : i + 4'd1;
        if (i + 4'd1 == count) part <= keygen ? None : part + 4'd1;
        phase <= Fetch;
      end
    endcase
    if (rst) {phase, part, i, start_o} <= {Begin, U, 4'd0, 1'b0};
  end
endmodule

`default_nettype wire

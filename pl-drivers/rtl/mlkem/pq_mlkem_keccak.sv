`default_nettype none

// The state of Keccak-f[1600] (FIPS 202), at one round a cycle. Lane (x, y) is number x + 5 y.
module pq_mlkem_keccak (
    input wire clk,
    input wire clear_i,

    // Held for 24 cycles, this runs the permutation.
    input  wire  round_i,
    output logic last_round_o,

    input wire        absorb_i,
    input wire [ 4:0] absorb_lane_i,
    input wire [63:0] absorb_word_i,

    input  wire  [ 4:0] squeeze_lane_i,
    output logic [63:0] squeeze_word_o
);
  localparam int MaxRate = 21;

  // Algorithm 2: the rotation of each lane.
  function automatic integer rho_offset(input integer lane);
    integer t, x, y, next_y;
    rho_offset = 0;
    x = 1;
    y = 0;
    for (t = 0; t < 24; t = t + 1) begin
      if (x + 5 * y == lane) rho_offset = (t + 1) * (t + 2) / 2 % 64;
      next_y = (2 * x + 3 * y) % 5;
      x = y;
      y = next_y;
    end
  endfunction

  // Algorithms 5 and 6: seven steps of an LFSR give a round's constant.
  logic [7:0] lfsr, next_lfsr;
  logic [63:0] round_constant;
  always_comb begin
    round_constant = '0;
    next_lfsr = lfsr;
    for (int j = 0; j < 7; j++) begin
      round_constant[(1<<j)-1] = next_lfsr[0];
      next_lfsr = {next_lfsr[6:0], 1'b0} ^ (next_lfsr[7] ? 8'h71 : 8'h00);
    end
  end

  logic [4:0] round;
  assign last_round_o = round == 5'd23;
  always_ff @(posedge clk) begin
    round <= round_i && !last_round_o ? round + 5'd1 : 5'd0;
    lfsr  <= round_i && !last_round_o ? next_lfsr : 8'h01;
  end

  wire [63:0] state[25], parity[5], moved[25];

  for (genvar x = 0; x < 5; x++) begin : g_column
    assign parity[x] = state[x] ^ state[x+5] ^ state[x+10] ^ state[x+15] ^ state[x+20];
    wire [63:0] right = parity[(x+1)%5];
    wire [63:0] effect = parity[(x+4)%5] ^ {right[62:0], right[63]};

    for (genvar y = 0; y < 5; y++) begin : g_row
      localparam int Lane = x + 5 * y;
      localparam int Offset = rho_offset(Lane);

      logic [63:0] lane;
      assign state[Lane] = lane;

      wire [63:0] theta = lane ^ effect;
      assign moved[y+5*((2*x+3*y)%5)] = theta << Offset | theta >> (64 - Offset);  // rho and pi
      wire [63:0] chi = moved[Lane] ^ (~moved[(x+1)%5+5*y] & moved[(x+2)%5+5*y]);

      always_ff @(posedge clk) begin
        if (clear_i) lane <= '0;
        else if (round_i) lane <= Lane == 0 ? chi ^ round_constant : chi;
        else if (Lane < MaxRate && absorb_i && absorb_lane_i == 5'(Lane))
          lane <= lane ^ absorb_word_i;
      end
    end
  end

  wire [63:0] outer[32];
  for (genvar n = 0; n < 32; n++) begin : g_outer
    assign outer[n] = n < MaxRate ? state[n%25] : '0;
  end
  assign squeeze_word_o = outer[squeeze_lane_i];
endmodule

`default_nettype wire

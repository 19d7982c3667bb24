`default_nettype none

// Walks through one run of addresses in the store, and then through a second, which may be empty.
// The second run's inputs must hold until it begins.
module pq_mlkem_span (
    input wire clk,
    input wire rst,

    input wire       start_i,
    input wire [9:0] first_addr_i,
    input wire [9:0] first_words_i,
    input wire [9:0] second_addr_i,
    input wire [9:0] second_words_i,

    input  wire        step_i,
    output logic       active_o,
    output logic [9:0] addr_o,
    output logic       last_o
);
  logic [9:0] left;
  logic final_run;
  assign last_o = final_run && left == 10'd1;

  always_ff @(posedge clk) begin
    if (rst) begin
      active_o <= 1'b0;
      addr_o   <= '0;
    end else if (start_i) begin
      active_o <= 1'b1;
      addr_o <= first_addr_i;
      left <= first_words_i;
      final_run <= second_words_i == '0;
    end else if (step_i && left == 10'd1) begin
      active_o <= !final_run;
      addr_o <= second_addr_i;
      left <= second_words_i;
      final_run <= 1'b1;
    end else if (step_i) begin
      addr_o <= addr_o + 10'd1;
      left   <= left - 10'd1;
    end
  end
endmodule

`default_nettype wire

`default_nettype none

// A register slice for a valid/ready stream: full rate, with every output from a flip-flop.
module pq_axis_skid #(
    parameter int Width = 33
) (
    input wire clk_i,
    input wire reset_i,

    input  wire  [Width-1:0] in_data_i,
    input  wire              in_valid_i,
    output logic             in_ready_o,

    output logic [Width-1:0] out_data_o,
    output logic             out_valid_o,
    input  wire              out_ready_i
);
  logic [Width-1:0] spare_q;  // holds a beat while in_ready_o is low

  always_ff @(posedge clk_i) begin
    if (in_ready_o) spare_q <= in_data_i;
    if (out_ready_i || !out_valid_o) begin
      out_data_o  <= in_ready_o ? in_data_i : spare_q;
      out_valid_o <= in_valid_i || !in_ready_o;
      in_ready_o  <= 1'b1;
    end else if (in_valid_i) begin
      in_ready_o <= 1'b0;
    end
    if (reset_i) begin
      out_valid_o <= 1'b0;
      in_ready_o  <= 1'b1;
    end
  end
endmodule

`default_nettype wire

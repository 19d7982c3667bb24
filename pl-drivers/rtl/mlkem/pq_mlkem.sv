`default_nettype none

// ML-KEM (FIPS 203) for all three parameter sets: commands on AXI4-Lite, data on AXI4-Stream.
//
// A command takes one packet and answers with one. docs/internals/accelerator.md has the register map, the
// packets and the schedule.
module pq_mlkem #(
    parameter int Slots = 9  // resident decapsulation keys, 2 to 14; the driver's self-test takes one
) (
    input wire aclk,
    input wire aresetn,

    input  wire  [11:0] s_axi_awaddr,
    input  wire         s_axi_awvalid,
    output logic        s_axi_awready,
    input  wire  [31:0] s_axi_wdata,
    input  wire  [ 3:0] s_axi_wstrb,
    input  wire         s_axi_wvalid,
    output logic        s_axi_wready,
    output logic [ 1:0] s_axi_bresp,
    output logic        s_axi_bvalid,
    input  wire         s_axi_bready,
    input  wire  [11:0] s_axi_araddr,
    input  wire         s_axi_arvalid,
    output logic        s_axi_arready,
    output logic [31:0] s_axi_rdata,
    output logic [ 1:0] s_axi_rresp,
    output logic        s_axi_rvalid,
    input  wire         s_axi_rready,

    input  wire  [63:0] s_axis_tdata,
    input  wire  [ 7:0] s_axis_tkeep,
    input  wire         s_axis_tlast,
    input  wire         s_axis_tvalid,
    output logic        s_axis_tready,

    output logic [63:0] m_axis_tdata,
    output logic [ 7:0] m_axis_tkeep,
    output logic        m_axis_tlast,
    output logic        m_axis_tvalid,
    input  wire         m_axis_tready
);
  localparam logic [11:0] Id = 12'h000, Version = 12'h004, Capacity = 12'h008, Control = 12'h00c;
  localparam logic [11:0] Command = 12'h010, Status = 12'h014, Keys = 12'h018;
  localparam logic [11:0] Activity = 12'h01c, Counts = 12'h040;

  // The outcome of the last command.
  localparam logic [2:0] NoCommand = 3'd0, Running = 3'd1, Done = 3'd2, BadKey = 3'd3;
  localparam logic [2:0] BadCommand = 3'd4, NoKey = 3'd5, BadPacket = 3'd6;

  logic write, unused_read;
  logic [11:0] write_addr, read_addr;
  logic [31:0] write_data, read_data;
  pq_axil_slave #(.AddrBits(12)) bus (
      .*,
      .write_o(write), .write_addr_o(write_addr), .write_data_o(write_data),
      .read_o(unused_read), .read_addr_o(read_addr), .read_data_i(read_data)
  );

  // `idle` is the engine's reset, and has a flip-flop of its own for that load.
  logic enabled, idle, requested;
  logic [2:0] outcome;
  logic [1:0] op;
  logic [2:0] k, slot_k;
  logic [3:0] slot, key_page;
  logic export_key, reserved_bits, misframed, bad_key;

  wire makes_key = op == pq_mlkem_pkg::OpKeyGen || op == pq_mlkem_pkg::OpLoad;
  wire well_formed = k >= 3'd2 && k <= 3'd4 && slot < 4'(Slots) && !reserved_bits &&
                     (!export_key || op == pq_mlkem_pkg::OpKeyGen);
  wire starting = requested && well_formed && (op != pq_mlkem_pkg::OpDecaps || slot_k == k);
  wire ending = !idle && m_axis_tvalid && m_axis_tready && m_axis_tlast;

  always_ff @(posedge aclk) begin
    requested <= 1'b0;
    if (write && write_addr == Command && enabled && idle) begin
      {export_key, slot, k, op} <= {write_data[12:8], write_data[6:4], write_data[1:0]};
      reserved_bits <= (write_data & ~32'h1f73) != '0;
      requested <= 1'b1;
    end
    if (requested) begin
      outcome <= starting ? Running : well_formed ? NoKey : BadCommand;
      idle <= !starting;
      // Page 1 is for the peer's key.
      key_page <= op == pq_mlkem_pkg::OpEncaps ? 4'd1 : slot + 4'd2;
    end
    if (ending) {idle, outcome} <= {1'b1, bad_key ? BadKey : Done};
    if (misframed) {idle, outcome} <= {1'b1, BadPacket};

    if (write && write_addr == Control) enabled <= write_data[0];
    if (!aresetn) enabled <= 1'b0;
    if (!aresetn || !enabled) {idle, requested, outcome} <= {2'b10, NoCommand};
  end

  logic [Slots-1:0] resident;
  logic [12:0] scrub_addr;
  logic scrub, scrub_store, clean;
  wire [Slots-1:0] this_slot = makes_key ? Slots'(1) << slot : '0;
  wire [Slots-1:0] erased = write && write_addr == Keys ? write_data[Slots-1:0] : '0;
  pq_mlkem_keys #(.Slots(Slots)) keys (
      .clk(aclk), .rst(!aresetn), .idle_i(idle),
      .erase_i(erased | (starting ? this_slot : '0)),
      .install_i(ending && !bad_key ? this_slot : '0), .install_k_i(k),
      .resident_o(resident), .slot_i(slot), .slot_k_o(slot_k),
      .scrub_o(scrub), .scrub_store_o(scrub_store), .scrub_addr_o(scrub_addr), .clean_o(clean)
  );

  logic [7:0] working, unfinished;
  assign m_axis_tkeep = 8'hff;
  pq_mlkem_engine #(.Pages(Slots + 2)) engine (
      .clk(aclk), .rst(idle),
      .op_i(op), .k_i(k), .key_page_i(key_page), .export_i(export_key),
      .misframed_o(misframed), .bad_key_o(bad_key),
      .s_tdata_i(s_axis_tdata), .s_tkeep_i(s_axis_tkeep), .s_tlast_i(s_axis_tlast),
      .s_tvalid_i(s_axis_tvalid), .s_tready_o(s_axis_tready),
      .m_tdata_o(m_axis_tdata), .m_tlast_o(m_axis_tlast),
      .m_tvalid_o(m_axis_tvalid), .m_tready_i(m_axis_tready),
      .working_o(working), .unfinished_o(unfinished),
      .scrub_i(scrub), .scrub_store_i(scrub_store), .scrub_addr_i(scrub_addr)
  );

  logic [15:0] activity, cycles;
  logic [31:0] counts;
  pq_mlkem_profile profile (
      .clk(aclk), .clear_i(starting || !aresetn), .running_i(!idle),
      .working_i(working), .unfinished_i(unfinished),
      .activity_o(activity), .cycles_o(cycles), .unit_i(read_addr[4:2]), .counts_o(counts)
  );

  always_comb begin
    case (read_addr)
      Id: read_data = "PQKM";
      Version: read_data = {16'd1, 16'd0};
      Capacity: read_data = 32'(Slots);
      Control: read_data = 32'(enabled);
      Status: read_data = {25'd0, outcome, 2'd0, clean, enabled};
      Keys: read_data = 32'(resident);
      Activity: read_data = {cycles, activity};
      default: read_data = read_addr[11:5] == Counts[11:5] ? counts : '0;
    endcase
  end

`ifdef FORMAL
  // The stream is reset, a cycle late, by `aresetn`, by CONTROL and by a bad packet, and by nothing else.
  logic abandoned = 1'b1;
  always_ff @(posedge aclk) abandoned <= !aresetn || !enabled || misframed;
  pq_handshake_rules #(.Width(73)) rules (
      .clk_i(aclk), .reset_i(abandoned), .valid_i(m_axis_tvalid), .ready_i(m_axis_tready),
      .data_i({m_axis_tlast, m_axis_tkeep, m_axis_tdata})
  );
  // The proof of secrecy takes this verdict for public, so it must not be Decaps's comparison.
  always_comb assert (!bad_key || op == pq_mlkem_pkg::OpLoad || op == pq_mlkem_pkg::OpEncaps);
`endif
endmodule

`default_nettype wire

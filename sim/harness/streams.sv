// The endpoints of the stream bench. cocotb sets the public registers before each run, and reads
// them after it. Every run begins with one cycle of `rst`.

// Draws how many cycles to wait before the next beat.
module bench_pauses (
    input clk, rst, next,
    output logic [63:0] random,
    output logic [31:0] length
);
    logic [63:0] seed /*verilator public_flat_rw*/;
    logic [31:0] short_odds /*verilator public_flat_rw*/;  // out of 2**16
    logic [31:0] long_odds /*verilator public_flat_rw*/;  // out of 2**24
    logic [31:0] longest /*verilator public_flat_rw*/;

    always @(posedge clk) if (rst || next) begin
        automatic logic [63:0] x = rst ? seed : random;
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
        random <= x;
        if (x[23:0] < long_odds) length <= 1 + x[63:32] % longest;
        else length <= x[39:24] < short_odds ? 1 + x[41:40] * x[42] : 0;
    end
endmodule

// Records each transfer, and notes the first cycle in which an offer is changed or withdrawn.
module bench_monitor #(parameter WIDTH = 1, INDEX = 0) (
    input clk, rst, active, stop, valid, ready,
    input [31:0] run,
    input [63:0] cycle,
    input [WIDTH-1:0] data
);
    localparam WORDS = (WIDTH + 63) / 64;
    logic record /*verilator public_flat_rw*/;
    logic [63:0] count /*verilator public_flat_rd*/;
    logic [63:0] broken_at /*verilator public_flat_rd*/;
    logic last_valid /*verilator public_flat_rd*/;
    logic last_ready /*verilator public_flat_rd*/;
    logic [WIDTH-1:0] last_data;
    integer file;

    always @(posedge clk)
        if (rst) begin
            file = $fopen($sformatf("%0d-%0d.seen", run, INDEX), "w");
            {count, broken_at, last_valid, last_ready} <= 0;
        end else if (stop) $fclose(file);
        else if (active) begin
            if (last_valid && !last_ready && (!valid || data != last_data) && broken_at == 0)
                broken_at <= cycle;
            last_valid <= valid;
            last_ready <= ready;
            last_data <= data;
            if (valid && ready) begin
                automatic logic [64*WORDS-1:0] padded = data;
                count <= count + 1;
                if (record) begin
                    for (int word = WORDS - 1; word >= 0; word--) $fwrite(file, "%h", padded[64*word+:64]);
                    $fwrite(file, "%h", cycle);
                end
            end
        end
endmodule

// Sends the beats of a file. Between beats its data is noise, which a design must ignore.
module bench_source #(parameter WIDTH = 1, INDEX = 0) (
    input clk, rst, active, stop, ready,
    input [31:0] run,
    output logic valid,
    output logic [WIDTH-1:0] data,
    output pausing, done
);
    logic [63:0] beats /*verilator public_flat_rw*/;
    logic [63:0] left, random;
    logic [31:0] pause, length;
    logic [(WIDTH+7)/8*8-1:0] beat;
    integer file;

    wire free = active && (!valid || ready);
    wire send = free && pause == 0 && left != 0;
    bench_pauses pauses (.clk, .rst, .next(send), .random, .length);
    assign pausing = pause != 0 && !valid;
    assign done = left == 0 && !valid;

    always @(posedge clk)
        if (rst) begin
            file = $fopen($sformatf("%0d-%0d.sent", run, INDEX), "rb");
            {valid, pause} <= 0;
            left <= beats;
        end else if (stop) $fclose(file);
        else if (send) begin
            void'($fread(beat, file));
            valid <= 1;
            data <= beat;
            left <= left - 1;
            pause <= length;
        end else if (free) begin
            valid <= 0;
            data <= {((WIDTH + 63) / 64){random}};
            if (pause != 0) pause <= pause - 1;
        end
endmodule

// Takes beats. A pause runs down only while a beat is on offer, so that it holds up even the
// slowest design, and one whose `valid` waits for `ready` hangs.
module bench_sink (
    input clk, rst, active, valid,
    output ready, pausing, done, surplus
);
    logic [63:0] beats /*verilator public_flat_rw*/;
    logic signed [63:0] left;
    logic [31:0] pause, length;

    bench_pauses pauses (.clk, .rst, .next(valid && ready), .random(), .length);
    assign ready = active && pause == 0;
    assign pausing = valid && pause != 0;
    assign done = left <= 0;
    assign surplus = left < 0;

    always @(posedge clk)
        if (rst) begin
            left <= beats;
            pause <= 0;
        end else if (valid && ready) begin
            left <= left - 1;
            pause <= left > 1 ? length : 0;
        end else if (pausing) pause <= pause - 1;
endmodule

// Starts a run when cocotb changes `request`, and ends it by changing `finished`.
module bench_control (
    input clk, moving, done, surplus,
    output logic rst, active, stop, busy,
    output logic [31:0] run,
    output logic [63:0] cycle
);
    logic [31:0] request /*verilator public_flat_rw*/;
    logic [63:0] stop_at /*verilator public_flat_rw*/;
    logic [63:0] patience /*verilator public_flat_rw*/;
    logic [63:0] drain /*verilator public_flat_rw*/;
    logic [31:0] finished /*verilator public_flat_rd*/;
    logic [63:0] cycles /*verilator public_flat_rd*/;
    logic [63:0] still;

    always @(posedge clk)
        if (rst) begin
            {rst, cycle, still} <= 0;
            active <= 1;
        end else if (active) begin
            cycle <= cycle + 1;
            still <= moving ? 0 : still + 1;
            if (surplus || cycle + 1 == stop_at || still >= (done ? drain : patience)) begin
                active <= 0;
                stop <= 1;
            end
        end else if (stop) begin
            {stop, busy} <= 0;
            finished <= run;
            cycles <= cycle;
        end else if (request != run) begin
            run <= request;
            {rst, busy} <= 2'b11;
        end
endmodule

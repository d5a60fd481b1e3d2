// The stages that hls4ml lacks, or cannot compute exactly. All values are integer codes.
#ifndef SEDGEN_STAGES_H_
#define SEDGEN_STAGES_H_

#include "ap_int.h"
#include "hls_stream.h"
#include "nnet_common.h"

namespace sedgen {

enum rounding { round_floor, round_half_up, round_half_even, round_half_away };

template <class T> T round_shift(T value, unsigned shift, int rule) {
    #pragma HLS INLINE
    if (shift == 0)
        return value;
    T nudge = 0;
    if (rule != round_floor)
        nudge = T(1) << (shift - 1);
    T floor = value >> shift;
    bool even = floor[0] == 0;
    if ((rule == round_half_even && even) || (rule == round_half_away && value < 0))
        nudge -= 1;
    return T(value + nudge) >> shift;
}

// clip(round((code * multiplier + offset) / 2^(guard + shift)) + zero_point), channel by channel.
// A pixel's channels come in CONFIG_T::groups beats.
template <class data_T, class res_T, typename CONFIG_T>
void requantize(hls::stream<data_T> &data, hls::stream<res_T> &res) {
    typedef typename CONFIG_T::wide_t wide_t;
    unsigned group = 0;
    for (unsigned beat = 0; beat < CONFIG_T::beats; beat++) {
        #pragma HLS PIPELINE
        data_T in = data.read();
        res_T out;
        PRAGMA_DATA_PACK(out)
        for (unsigned lane = 0; lane < data_T::size; lane++) {
            #pragma HLS UNROLL
            unsigned c = CONFIG_T::groups > 1 ? group * data_T::size + lane : lane;
            wide_t value = in[lane] * CONFIG_T::multiplier(c) + CONFIG_T::offset(c);
            if (CONFIG_T::has_negative && value < 0)
                value = in[lane] * CONFIG_T::negative_multiplier(c) + CONFIG_T::negative_offset(c);
            value = round_shift(value, CONFIG_T::guard, round_half_up);
            value = round_shift(value, CONFIG_T::shift(c).to_uint(), CONFIG_T::rounding);
            value += wide_t(CONFIG_T::zero_point);
            if (value < wide_t(CONFIG_T::low))
                value = wide_t(CONFIG_T::low);
            if (value > wide_t(CONFIG_T::high))
                value = wide_t(CONFIG_T::high);
            out[lane] = value;
        }
        res.write(out);
        group = group + 1 == CONFIG_T::groups ? 0 : group + 1;
    }
}

// A table with an entry for each code, or a staircase whose entry n serves the codes from edge(n) on.
template <class data_T, class res_T, typename CONFIG_T>
void look_up(hls::stream<data_T> &data, hls::stream<res_T> &res) {
    for (unsigned beat = 0; beat < CONFIG_T::beats; beat++) {
        #pragma HLS PIPELINE
        data_T in = data.read();
        res_T out;
        PRAGMA_DATA_PACK(out)
        for (unsigned lane = 0; lane < data_T::size; lane++) {
            #pragma HLS UNROLL
            unsigned index = CONFIG_T::is_staircase ? 0 : unsigned(in[lane].to_int64() - CONFIG_T::first);
            for (int step = CONFIG_T::steps - 1; step >= 0; step--) {
                #pragma HLS UNROLL
                unsigned next = index + (1u << step);
                if (next < CONFIG_T::size && CONFIG_T::edge(next) <= in[lane])
                    index = next;
            }
            out[lane] = CONFIG_T::table(index);
        }
        res.write(out);
    }
}

// Padding with a code other than zero.
template <class data_T, class res_T, typename CONFIG_T>
void pad(hls::stream<data_T> &data, hls::stream<res_T> &res) {
    for (int row = 0; row < CONFIG_T::out_height; row++) {
        for (int column = 0; column < CONFIG_T::out_width; column++) {
            #pragma HLS PIPELINE
            bool inside = row >= CONFIG_T::pad_top && row < CONFIG_T::pad_top + CONFIG_T::in_height &&
                          column >= CONFIG_T::pad_left && column < CONFIG_T::pad_left + CONFIG_T::in_width;
            data_T in;
            if (inside)
                in = data.read();
            res_T out;
            PRAGMA_DATA_PACK(out)
            for (unsigned lane = 0; lane < data_T::size; lane++) {
                #pragma HLS UNROLL
                if (inside)
                    out[lane] = in[lane];
                else
                    out[lane] = typename res_T::value_type(CONFIG_T::value);
            }
            res.write(out);
        }
    }
}

// Each window's pixels, one after another, for any stride and dilation. If the output has more lanes
// than the input, each channel is repeated.
template <class data_T, class res_T, typename CONFIG_T>
void taps(hls::stream<data_T> &data, hls::stream<res_T> &res) {
    const int last_row = (CONFIG_T::filt_height - 1) * CONFIG_T::dilation_height;
    const int last_column = (CONFIG_T::filt_width - 1) * CONFIG_T::dilation_width;
    const int span = last_row * CONFIG_T::in_width + last_column + 1;
    static typename data_T::value_type ring[span][data_T::size];
    #pragma HLS ARRAY_PARTITION variable=ring complete dim=2

    int oldest = 0;
    int due_row = last_row;
    for (int row = 0; row < CONFIG_T::in_height; row++) {
        int due_column = last_column;
        for (int column = 0; column < CONFIG_T::in_width; column++) {
            data_T in = data.read();
            for (unsigned lane = 0; lane < data_T::size; lane++) {
                #pragma HLS UNROLL
                ring[oldest][lane] = in[lane];
            }
            oldest = oldest + 1 == span ? 0 : oldest + 1;
            if (row != due_row || column != due_column)
                continue;
            due_column += CONFIG_T::stride_width;
            for (int r = 0; r <= last_row; r += CONFIG_T::dilation_height) {
                for (int c = 0; c <= last_column; c += CONFIG_T::dilation_width) {
                    #pragma HLS PIPELINE
                    int at = oldest + r * CONFIG_T::in_width + c;
                    if (at >= span)
                        at -= span;
                    res_T out;
                    PRAGMA_DATA_PACK(out)
                    for (unsigned lane = 0; lane < res_T::size; lane++) {
                        #pragma HLS UNROLL
                        out[lane] = ring[at][lane / (res_T::size / data_T::size)];
                    }
                    res.write(out);
                }
            }
        }
        if (row == due_row)
            due_row += CONFIG_T::stride_height;
    }
}

// The maximum or the sum of each run of CONFIG_T::count beats. The factors bring sums that covered
// padding to the scale of the others, so a mean needs no division.
template <class data_T, class res_T, typename CONFIG_T>
void reduce(hls::stream<data_T> &data, hls::stream<res_T> &res) {
    typedef typename res_T::value_type value_t;
    for (int row = 0; row < CONFIG_T::out_height; row++) {
        for (int column = 0; column < CONFIG_T::out_width; column++) {
            value_t total[data_T::size];
            #pragma HLS ARRAY_PARTITION variable=total complete
            for (int n = 0; n < CONFIG_T::count; n++) {
                #pragma HLS PIPELINE
                data_T in = data.read();
                for (unsigned lane = 0; lane < data_T::size; lane++) {
                    #pragma HLS UNROLL
                    value_t value = in[lane];
                    if (n == 0 || (CONFIG_T::is_max && value > total[lane]))
                        total[lane] = value;
                    else if (!CONFIG_T::is_max)
                        total[lane] += value;
                }
            }
            res_T out;
            PRAGMA_DATA_PACK(out)
            for (unsigned lane = 0; lane < data_T::size; lane++) {
                #pragma HLS UNROLL
                out[lane] = total[lane] * (CONFIG_T::row_factor(row) * CONFIG_T::column_factor(column));
            }
            res.write(out);
        }
    }
}

} // namespace sedgen

#endif

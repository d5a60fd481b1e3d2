// Bambu makes a FIFO of arrays only one element wide, so each beat travels as one integer.
#ifndef SEDGEN_PACKED_H_
#define SEDGEN_PACKED_H_

#include "ap_int.h"
#include "hls_stream.h"

#define SEDGEN_INLINE __attribute__((always_inline)) inline

namespace sedgen {

template <class T> using word = ap_uint<T::size * T::value_type::width>;

// A stream of words, seen as a stream of beats with lane 0 lowest. It adds no data.
template <class T> struct packed_stream : hls::stream<word<T>> {
    static const int bits = T::value_type::width;

    SEDGEN_INLINE T read() {
        word<T> packed = hls::stream<word<T>>::read();
        T beat;
        #pragma clang loop unroll(full)
        for (unsigned lane = 0; lane < T::size; lane++)
            beat[lane] = ap_uint<bits>(packed >> (lane * bits));
        return beat;
    }

    SEDGEN_INLINE void write(const T &beat) {
        word<T> packed = 0;
        #pragma clang loop unroll(full)
        for (unsigned lane = 0; lane < T::size; lane++)
            packed |= word<T>(ap_uint<bits>(beat[lane])) << (lane * bits);
        hls::stream<word<T>>::write(packed);
    }
};

template <class T> SEDGEN_INLINE packed_stream<T> &beats(hls::stream<word<T>> &words) {
    return static_cast<packed_stream<T> &>(words);
}

} // namespace sedgen

#endif

// The sizes of a convolution. In 2D, the axis t has one frame and one tap.
#pragma once

namespace seqsweep::conv {

enum class Format { kFp8, kNvfp4 };

struct Axis {
  int input = 1, output = 1, taps = 1, stride = 1, padding = 0, dilation = 1;
};

struct Geometry {
  Format format;
  int batch, in_channels, out_channels;
  int cached;  // of the `t.input` frames, this many at the start lie in a tensor of their own
  Axis t, y, x;
};

}  // namespace seqsweep::conv

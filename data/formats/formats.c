#include "data/formats/format.h"

const sheaf_format *const sheaf_formats[] = {
    &sheaf_format_delimited,
    &sheaf_format_libsvm,
    &sheaf_format_libffm,
    NULL,
};

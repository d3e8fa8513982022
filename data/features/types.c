#include "data/features/feature.h"

const sheaf_feature_type *const sheaf_feature_types[] = {
    &sheaf_feature_number, &sheaf_feature_category, &sheaf_feature_list,
    &sheaf_feature_cross,  &sheaf_feature_vector,   NULL,
};

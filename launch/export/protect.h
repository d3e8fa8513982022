/* What a command's outputs must never replace. */
#pragma once

#include "base/staging.h"
#include "launch/job/job.h"

/* An ONNX model and its external data, wherever they were copied from or to. */
void sheaf_protect_model(sheaf_staging *staging, const sheaf_onnx_file *file);

/* A job's data, its imported model and its plug-ins. */
void sheaf_protect_job(sheaf_staging *staging, const sheaf_job *job);

/* The files and folders that the run in `folder` has, or will have. Other names there are free. */
void sheaf_protect_run(sheaf_staging *staging, const char *folder);

/* The same for any run whose folder `path` lies in. `path` may be NULL. */
void sheaf_protect_runs_around(sheaf_staging *staging, const char *path);

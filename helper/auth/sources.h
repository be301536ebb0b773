/*
 * Where credentials come from. An identity's name says which chain to follow:
 *   aws:[PROFILE]   google:   azure:ACCOUNT   azureml:DATASTORE   token-file:PATH   token-env:NAME
 *   hugging-face:
 * Finding none is no error: the credentials are then empty, and their origin says where we looked.
 */
#pragma once

#include "auth/credentials.h"
#include "net/http.h"

int sources_resolve(const char *name, struct credentials *credentials, struct call *call);
/* Stands for the variables that steer the identity's chain; 0 if none is set. */
uint64_t sources_environment(const char *name);

int aws_resolve(const char *profile, struct credentials *credentials, struct call *call);
int google_resolve(const char *unused, struct credentials *credentials, struct call *call);
int azure_resolve(const char *account, struct credentials *credentials, struct call *call);
int hugging_face_resolve(const char *unused, struct credentials *credentials, struct call *call);
int azureml_resolve(const char *datastore, struct credentials *credentials, struct call *call);

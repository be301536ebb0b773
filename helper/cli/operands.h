/* What `cp` and `ls` share: settings on the command line, and a source typed as a rule. */
#pragma once

#include "common/settings.h"
#include "plan/route.h"

/* The target of a route whose files land nowhere. */
#define NO_TARGET "/dev/null"

/* `hint` follows the complaint about an unknown option. Fills in `settings` even if it fails. */
int operands_read(char **words, const char *hint, struct settings *settings,
                  struct strings *operands, struct error *error);
/* The shell has expanded both already, so `target` is taken as it stands. Free both results. */
int operands_route(const char *source, const char *target, struct rule *rule, struct route *route,
                   struct error *error);
/* Refuses the options that say how a file lands, naming `what` as the reason. */
int operands_refuse_landing(const struct rule *rule, const char *what, struct error *error);

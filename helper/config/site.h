/* Finds the site's settings, for commands that the plugin did not start. */
#pragma once

#include "common/settings.h"

struct site {
    char *plugstack_path;
    bool is_fetched; /* from the controller: only `listings` and `arguments` are known */
    size_t listings; /* the lines that name the plugin; the rest is about the first */
    char *plugin_path;
    bool required;
    struct strings arguments;
    struct strings later_plugins;
};

/* Whether the nodes get Slurm's files from the controller, which sends none of ours. */
bool site_is_configless(void);
/* Where the site keeps a file of ours that no setting names. It may not exist. */
char *site_file_path(const char *name);
/* Fails, with ERROR_TRANSIENT, only if the controller had to be asked. Free `site` either way. */
int site_find(struct site *site, struct error *error);
void site_free(struct site *site);
/* Initialises `settings` with the defaults and whatever plugstack.conf says. Fails as above, or
 * for a bad setting. */
int site_load_settings(struct settings *settings, struct error *error);
/* The same, but leaves a bad setting at its default. */
int site_load_good_settings(struct settings *settings, struct error *error);

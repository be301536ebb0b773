#include "config/site.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/slurm/slurm_config.h"
#include "config/configless.h"

#include <stdlib.h>
#include <unistd.h>

static char *plugstack_path(void)
{
    AUTO_FREE char *named = slurm_config_value("PlugStackConfig");
    return slurm_config_path(named ? named : "plugstack.conf");
}

bool site_is_configless(void)
{
    return slurm_config_mentions("SlurmctldParameters", "enable_configless");
}

char *site_file_path(const char *name)
{
    AUTO_FREE char *plugstack = plugstack_path();
    AUTO_FREE char *directory = path_parent(plugstack);
    char *path = path_join(directory, name);
    if (access(path, F_OK) < 0 && site_is_configless())
        text_replace(&path, path_join(SLURM_CONFDIR, name));
    return path;
}

static void read_plugstack(struct site *site)
{
    AUTO_STRINGS struct strings lines = {0};
    slurm_config_lines(site->plugstack_path, &lines);
    for (size_t i = 0; i < lines.count; i++) {
        AUTO_STRINGS struct strings words = {0};
        strings_split(&words, lines.items[i], " \t");
        if (words.count < 2)
            continue;
        if (!text_equal(path_name(words.items[1]), PLUGIN_FILE)) {
            if (site->listings > 0)
                strings_add(&site->later_plugins, path_name(words.items[1]));
        } else if (++site->listings == 1) {
            site->required = text_equal(words.items[0], "required");
            site->plugin_path = text_copy(words.items[1]);
            for (size_t j = 2; j < words.count; j++)
                strings_add(&site->arguments, words.items[j]);
        }
    }
}

int site_find(struct site *site, struct error *error)
{
    *site = (struct site){.is_fetched = configless_fetches()};
    site->plugstack_path =
        site->is_fetched ? text_copy("the controller's plugstack.conf") : plugstack_path();
    if (!site->is_fetched) {
        read_plugstack(site);
        return 0;
    }
    int listings = configless_ask_plugin(&site->arguments, error);
    if (listings < 0)
        return -1;
    site->listings = (size_t)listings;
    return 0;
}

void site_free(struct site *site)
{
    free(site->plugstack_path);
    free(site->plugin_path);
    strings_free(&site->arguments);
    strings_free(&site->later_plugins);
}

int site_load_settings(struct settings *settings, struct error *error)
{
    struct site site;
    settings_init(settings);
    int result = site_find(&site, error);
    if (result == 0)
        result = settings_apply_site(settings, site.arguments.count, site.arguments.items, error);
    site_free(&site);
    return result;
}

int site_load_good_settings(struct settings *settings, struct error *error)
{
    return site_load_settings(settings, error) < 0 && error->kind == ERROR_TRANSIENT ? -1 : 0;
}

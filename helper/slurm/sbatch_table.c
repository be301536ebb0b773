#include "slurm/sbatch_table.h"

#include "common/plugin_protocol.h"

#define STAGE_OPTION(name, placeholder, help)                                                      \
    {name, _Generic(placeholder, char * : VALUE_REQUIRED, default : VALUE_NONE)},

/* Those of Slurm 22.05 to 26.05 together. */
static const struct sbatch_known OPTIONS[] = {
    {"account", VALUE_REQUIRED, 'A', "SBATCH_ACCOUNT"},
    {"acctg-freq", VALUE_REQUIRED, 0, "SBATCH_ACCTG_FREQ"},
    {"array", VALUE_REQUIRED, 'a', "SBATCH_ARRAY_INX"},
    {"autocomplete", VALUE_REQUIRED},
    {"batch", VALUE_REQUIRED, 0, "SBATCH_BATCH"},
    {"bb", VALUE_REQUIRED, 0, "SBATCH_BURST_BUFFER"},
    {"bbf", VALUE_REQUIRED},
    {"begin", VALUE_REQUIRED, 'b'},
    {"chdir", VALUE_REQUIRED, 'D'},
    {"cluster", VALUE_REQUIRED},
    {"cluster-constraint", VALUE_REQUIRED, 0, "SBATCH_CLUSTER_CONSTRAINT"},
    {"clusters", VALUE_REQUIRED, 'M', "SBATCH_CLUSTERS"},
    {"comment", VALUE_REQUIRED},
    {"consolidate-segments", VALUE_NONE, 0, "SBATCH_CONSOLIDATE_SEGMENTS"},
    {"constraint", VALUE_REQUIRED, 'C', "SBATCH_CONSTRAINT"},
    {"container", VALUE_REQUIRED, 0, "SBATCH_CONTAINER"},
    {"container-id", VALUE_REQUIRED, 0, "SBATCH_CONTAINER_ID"},
    {"container-type", VALUE_REQUIRED, 0, "SBATCH_CONTAINER_TYPE"},
    {"context", VALUE_REQUIRED},
    {"contiguous", VALUE_NONE},
    {"core-spec", VALUE_REQUIRED, 'S', "SBATCH_CORE_SPEC"},
    {"cores-per-socket", VALUE_REQUIRED},
    {"cpu-freq", VALUE_REQUIRED, 0, "SBATCH_CPU_FREQ_REQ"},
    {"cpus-per-gpu", VALUE_REQUIRED, 0, "SBATCH_CPUS_PER_GPU"},
    {"cpus-per-task", VALUE_REQUIRED, 'c'},
    {"deadline", VALUE_REQUIRED},
    {"delay-boot", VALUE_REQUIRED, 0, "SBATCH_DELAY_BOOT"},
    {"dependency", VALUE_REQUIRED, 'd'},
    {"distribution", VALUE_REQUIRED, 'm', "SBATCH_DISTRIBUTION"},
    {"error", VALUE_REQUIRED, 'e', "SBATCH_ERROR"},
    {"exclude", VALUE_REQUIRED, 'x'},
    {"exclusive", VALUE_OPTIONAL, 0, "SBATCH_EXCLUSIVE"},
    {"export", VALUE_REQUIRED, 0, "SBATCH_EXPORT"},
    {"export-file", VALUE_REQUIRED},
    {"external", VALUE_NONE},
    {"extra", VALUE_REQUIRED},
    {"extra-node-info", VALUE_REQUIRED, 'B'},
    {"get-user-env", VALUE_OPTIONAL, 0, "SBATCH_GET_USER_ENV"},
    {"gid", VALUE_REQUIRED},
    {"gpu-bind", VALUE_REQUIRED, 0, "SBATCH_GPU_BIND"},
    {"gpu-freq", VALUE_REQUIRED, 0, "SBATCH_GPU_FREQ"},
    {"gpus", VALUE_REQUIRED, 'G', "SBATCH_GPUS"},
    {"gpus-per-node", VALUE_REQUIRED, 0, "SBATCH_GPUS_PER_NODE"},
    {"gpus-per-socket", VALUE_REQUIRED, 0, "SBATCH_GPUS_PER_SOCKET"},
    {"gpus-per-task", VALUE_REQUIRED, 0, "SBATCH_GPUS_PER_TASK"},
    {"gres", VALUE_REQUIRED, 0, "SBATCH_GRES"},
    {"gres-flags", VALUE_REQUIRED, 0, "SBATCH_GRES_FLAGS"},
    {"help", VALUE_NONE, 'h'},
    {"hint", VALUE_REQUIRED, 0, "SBATCH_HINT"},
    {"hold", VALUE_NONE, 'H'},
    {"ignore-pbs", VALUE_NONE, 0, "SBATCH_IGNORE_PBS"},
    {"input", VALUE_REQUIRED, 'i', "SBATCH_INPUT"},
    {"job-name", VALUE_REQUIRED, 'J', "SBATCH_JOB_NAME"},
    {"kill-on-invalid-dep", VALUE_REQUIRED},
    {"licenses", VALUE_REQUIRED, 'L'},
    {"mail-type", VALUE_REQUIRED},
    {"mail-user", VALUE_REQUIRED},
    {"mcs-label", VALUE_REQUIRED},
    {"mem", VALUE_REQUIRED, 0, "SBATCH_MEM_PER_NODE"},
    {"mem-bind", VALUE_REQUIRED, 0, "SBATCH_MEM_BIND"},
    {"mem-per-cpu", VALUE_REQUIRED, 0, "SBATCH_MEM_PER_CPU"},
    {"mem-per-gpu", VALUE_REQUIRED, 0, "SBATCH_MEM_PER_GPU"},
    {"mem-update", VALUE_REQUIRED},
    {"mincpus", VALUE_REQUIRED},
    {"network", VALUE_REQUIRED, 0, "SBATCH_NETWORK"},
    {"nice", VALUE_OPTIONAL},
    {"no-kill", VALUE_OPTIONAL, 'k', "SBATCH_NO_KILL"},
    {"no-requeue", VALUE_NONE, 0, "SBATCH_NO_REQUEUE"},
    {"nodefile", VALUE_REQUIRED, 'F'},
    {"nodelist", VALUE_REQUIRED, 'w'},
    {"nodes", VALUE_REQUIRED, 'N'},
    {"ntasks", VALUE_REQUIRED, 'n'},
    {"ntasks-per-core", VALUE_REQUIRED},
    {"ntasks-per-gpu", VALUE_REQUIRED},
    {"ntasks-per-node", VALUE_REQUIRED},
    {"ntasks-per-socket", VALUE_REQUIRED},
    {"ntasks-per-tres", VALUE_REQUIRED},
    {"oom-kill-step", VALUE_OPTIONAL},
    {"open-mode", VALUE_REQUIRED, 0, "SBATCH_OPEN_MODE"},
    {"output", VALUE_REQUIRED, 'o', "SBATCH_OUTPUT"},
    {"overcommit", VALUE_NONE, 'O', "SBATCH_OVERCOMMIT"},
    {"oversubscribe", VALUE_NONE, 's'},
    {"parsable", VALUE_NONE},
    {"partition", VALUE_REQUIRED, 'p', "SBATCH_PARTITION"},
    {"power", VALUE_REQUIRED, 0, "SBATCH_POWER"},
    {"prefer", VALUE_REQUIRED},
    {"priority", VALUE_REQUIRED},
    {"profile", VALUE_REQUIRED, 0, "SBATCH_PROFILE"},
    {"propagate", VALUE_OPTIONAL},
    {"qos", VALUE_REQUIRED, 'q', "SBATCH_QOS"},
    {"quiet", VALUE_NONE, 'Q'},
    {"reboot", VALUE_NONE},
    {"requeue", VALUE_OPTIONAL, 0, "SBATCH_REQUEUE"},
    {"reservation", VALUE_REQUIRED, 0, "SBATCH_RESERVATION"},
    {"resources", VALUE_REQUIRED},
    {"resv-ports", VALUE_OPTIONAL},
    {"segment", VALUE_REQUIRED, 0, "SBATCH_SEGMENT_SIZE"},
    {"signal", VALUE_REQUIRED, 0, "SBATCH_SIGNAL"},
    {"sockets-per-node", VALUE_REQUIRED},
    {"spread-job", VALUE_NONE, 0, "SBATCH_SPREAD_JOB"},
    {"spread-segments", VALUE_NONE, 0, "SBATCH_SPREAD_SEGMENTS"},
    {"stepmgr", VALUE_NONE},
    {"switches", VALUE_REQUIRED},
    {"tasks-per-node", VALUE_REQUIRED},
    {"test-only", VALUE_NONE},
    {"thread-spec", VALUE_REQUIRED, 0, "SBATCH_THREAD_SPEC"},
    {"threads-per-core", VALUE_REQUIRED, 0, "SBATCH_THREADS_PER_CORE"},
    {"time", VALUE_REQUIRED, 't', "SBATCH_TIMELIMIT"},
    {"time-min", VALUE_REQUIRED},
    {"tmp", VALUE_REQUIRED},
    {"tres-bind", VALUE_REQUIRED, 0, "SBATCH_TRES_BIND"},
    {"tres-per-task", VALUE_REQUIRED, 0, "SBATCH_TRES_PER_TASK"},
    {"uid", VALUE_REQUIRED},
    {"usage", VALUE_NONE},
    {"use-min-nodes", VALUE_NONE, 0, "SBATCH_USE_MIN_NODES"},
    {"verbose", VALUE_NONE, 'v', "SBATCH_DEBUG"},
    {"version", VALUE_NONE, 'V'},
    {"wait", VALUE_NONE, 'W', "SBATCH_WAIT"},
    {"wait-all-nodes", VALUE_REQUIRED, 0, "SBATCH_WAIT_ALL_NODES"},
    {"wckey", VALUE_REQUIRED, 0, "SBATCH_WCKEY"},
    {"wrap", VALUE_REQUIRED},
    STAGE_OPTIONS(STAGE_OPTION)};

static const struct sbatch_known *find(const char *typed)
{
    const struct sbatch_known *found = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++) {
        if (text_equal(OPTIONS[i].name, typed))
            return &OPTIONS[i];
        if (text_starts(OPTIONS[i].name, typed) && ++matches == 1)
            found = &OPTIONS[i];
    }
    return matches == 1 ? found : NULL;
}

const struct sbatch_known *sbatch_table_find(const char *typed)
{
    const struct sbatch_known *found = find(typed);
    const char *name = found ? found->name : NULL;
    return text_equal(name, "cluster")          ? find("clusters")
           : text_equal(name, "tasks-per-node") ? find("ntasks-per-node")
                                                : found;
}

const struct sbatch_known *sbatch_table_find_letter(char letter)
{
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        if (OPTIONS[i].letter == letter)
            return &OPTIONS[i];
    return NULL;
}

void sbatch_table_variables(const char *name, struct strings *variables)
{
    const struct sbatch_known *known = find(name);
    if (text_equal(name, "hint"))
        strings_add(variables, "SLURM_HINT");
    if (known && known->variable)
        strings_add(variables, known->variable);
    if (text_equal(name, "clusters"))
        strings_add(variables, "SLURM_CLUSTERS");
}

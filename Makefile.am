ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(srcdir)/helper \
	-DSSTAGE_PATH='"$(bindir)/sstage"' -DSLURM_BINDIR='"$(SLURM_PREFIX)/bin"' \
	-DSLURM_CONFDIR='"$(SLURM_CONFDIR)"' -DFUSERMOUNT='"$(FUSERMOUNT)"'
warnings = -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wundef -Wvla -Wno-missing-field-initializers
# libtool makes -fPIC of -fPIE for the plugin, and passes -pie on only for programs.
hardening = -fPIE -fstack-protector-strong -fstack-clash-protection $(FORTIFY)
AM_CFLAGS = -std=gnu11 $(hardening) $(warnings) $(WERROR)
AM_LDFLAGS = -pie -Wl,-z,relro,-z,now,-z,noexecstack -Wl,--as-needed

# A clone and the tarball hold the same files; tests/run checks that.
EXTRA_DIST = LICENSE .ci .clang-format .clang-tidy .gitignore etc plugin/exports.map \
	tests/integration tests/stored tests/systems tests/run tests/check_includes.py tests/bench/run \
	tests/fuzz/inputs tests/fuzz/run \
	$(wildcard $(addprefix $(srcdir)/,*.md docs/*.md docs/*.awk docs/*.svg tests/*/*.h tests/bench/*.py))

# The plugin shares only common/. docs/architecture.md gives the order of the other folders.
helper_sources =
include helper/common/local.mk
include helper/config/local.mk
include helper/plan/local.mk
include helper/net/local.mk
include helper/auth/local.mk
include helper/stores/local.mk
include helper/slurm/local.mk
include helper/fs/local.mk
include helper/engine/local.mk
include helper/cache/local.mk
include helper/mount/local.mk
include helper/rpc/local.mk
include helper/sharing/local.mk
include helper/job/local.mk
include helper/cli/local.mk
include plugin/local.mk

helper_includes = $(patsubst -I%,-isystem %,$(HELPER_CFLAGS))
helper_flags = $(AM_CFLAGS) -pthread $(helper_includes) $(SANITIZE)

noinst_LIBRARIES = libhelper.a
libhelper_a_SOURCES = $(common_sources) $(helper_sources)
libhelper_a_CFLAGS = $(helper_flags)
ARFLAGS = cr

bin_PROGRAMS = sstage
sstage_SOURCES = helper/cli/main.c
sstage_CFLAGS = $(helper_flags)
sstage_LDFLAGS = $(AM_LDFLAGS) $(SANITIZE_LDFLAGS)
sstage_LDADD = libhelper.a $(HELPER_LIBS)

fuse_flags = -DFUSE_USE_VERSION=31 $(patsubst -I%,-isystem %,$(FUSE_CFLAGS))
if HAVE_FUSE
bin_PROGRAMS += sstage-mount
endif
sstage_mount_SOURCES = helper/cli/internal/mount_main.c $(mount_sources)
sstage_mount_CFLAGS = $(helper_flags) $(fuse_flags)
sstage_mount_LDFLAGS = $(sstage_LDFLAGS)
sstage_mount_LDADD = $(sstage_LDADD) $(FUSE_LIBS)

if PLUGIN
plugindir = $(libdir)/slurm
plugin_LTLIBRARIES = spank_stage.la
spank_stage_la_SOURCES = $(common_sources) $(plugin_sources)
spank_stage_la_CFLAGS = $(AM_CFLAGS) -ffunction-sections
spank_stage_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -Wl,--gc-sections \
	-Wl,--version-script=$(srcdir)/plugin/exports.map

install-data-hook:
	rm -f $(DESTDIR)$(plugindir)/spank_stage.la

uninstall-hook:
	rm -f $(DESTDIR)$(plugindir)/spank_stage.so

pkgdata_DATA = 10-slurm-stage.conf
DISTCLEANFILES = $(pkgdata_DATA)
$(pkgdata_DATA): etc/plugstack.conf Makefile
	$(AM_V_GEN)sed 's|/usr/local/lib/slurm|$(plugindir)|' $< >$@
endif

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = etc/bash-completion/sstage
dist_pkgdata_DATA = etc/stage.yaml

EXTRA_PROGRAMS =
include docs/local.mk
include etc/packaging/local.mk
include tests/bench/local.mk
include tests/fuzz/local.mk
include tests/unit/local.mk

c_files = $(wildcard $(addprefix $(srcdir)/,helper/*/*.[ch] helper/*/*/*.[ch] plugin/*.[ch] tests/*/*.[ch]))

.PHONY: format lint-c
format:
	clang-format -i $(c_files)

# At its default of 225,000 steps a function, the analyser alone would take a fifth of CI's time.
tidy_flags = -std=gnu11 -Xclang -analyzer-config -Xclang max-nodes=40000 -fno-caret-diagnostics \
	-DPACKAGE_VERSION='""' $(AM_CPPFLAGS) $(CPPFLAGS) $(helper_includes) $(fuse_flags)

lint-c:
	clang-format --dry-run --Werror $(c_files)
	printf '%s\n' $(filter %.c,$(c_files)) | \
		xargs -P "$$(nproc)" -I {} clang-tidy --quiet {} -- $(tidy_flags)

guides = $(wildcard $(srcdir)/docs/*.md)

# The manual pages are made from four of the guides. Without lowdown, only the guides are installed.
LOWDOWN := $(shell command -v lowdown)
man1_MANS = $(if $(LOWDOWN),docs/sstage.1)
man5_MANS = $(if $(LOWDOWN),docs/stage.yaml.5)
man7_MANS = $(if $(LOWDOWN),docs/sbatch-stage.7)
man8_MANS = $(if $(LOWDOWN),docs/spank_stage.8)
manual_pages = docs/sstage.1 docs/stage.yaml.5 docs/sbatch-stage.7 docs/spank_stage.8
MOSTLYCLEANFILES = $(manual_pages)

docs/sstage.1: $(srcdir)/docs/sstage.md
docs/stage.yaml.5: $(srcdir)/docs/stage-yaml.md
docs/sbatch-stage.7: $(srcdir)/docs/jobs.md
docs/spank_stage.8: $(srcdir)/docs/settings.md

# A terminal has no Courier, so code is bold or indented. Options and paths are never hyphenated.
man_style = -e 's/\\fC/\\fB/g' -e '/^\.TH/a .nr HY 0\n.nh\n.ad l' \
	-e '/^\.EX/i .in +4n' -e '/^\.EE/a .in'
man_date = "$$(date -u -d @"$${SOURCE_DATE_EPOCH:-$$(date +%s)}" +%F)"

$(manual_pages): $(srcdir)/docs/man.awk
	$(AM_V_GEN)$(MKDIR_P) docs && $(AWK) -f $(srcdir)/docs/man.awk $(filter %.md,$^) | \
		$(LOWDOWN) -s -Tman --nroff-nolinks --out-no-smarty --parse-no-autolink \
		-M title=$(basename $(@F)) -M section=$(subst .,,$(suffix $@)) \
		-M date=$(man_date) -M source='$(PACKAGE_STRING)' -M volume=$(PACKAGE_NAME) | \
		sed $(man_style) >$@

doc_DATA = $(guides) $(wildcard $(srcdir)/docs/*.svg)

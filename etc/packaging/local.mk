# Both kinds of package are built from the tarball, and land in packages/.
.PHONY: deb rpm packaged-slurm

packaged-slurm:
	@test '$(SLURM_PREFIX) $(SLURM_CONFDIR)' = '/usr /etc/slurm' || { \
		echo 'The packages are for a Slurm in /usr and /etc/slurm. Use make install.' >&2; exit 1; }

# Their builds run make anew, and must not inherit this one's variables.
apart = env -u MAKEFLAGS -u MAKELEVEL

if !PLUGIN
deb_options = --build-profiles=pkg.slurm-stage.noplugin
rpm_options = --without plugin
endif

deb: packaged-slurm dist
	rm -rf packages/$(distdir) && $(MKDIR_P) packages
	tar -xf $(distdir).tar.gz -C packages
	cp -R packages/$(distdir)/etc/packaging/debian packages/$(distdir)
	cd packages/$(distdir) && \
		$(apart) dpkg-buildpackage --build=binary --no-sign $(deb_options) $(DEBFLAGS)
	rm -rf packages/$(distdir)

rpm: packaged-slurm dist
	$(apart) rpmbuild -tb --clean --define '_topdir $(abs_builddir)/packages/rpmbuild' \
		--define '_rpmdir $(abs_builddir)/packages' $(rpm_options) $(RPMFLAGS) $(distdir).tar.gz

dist-hook:
	sed -i -e 's/@''VERSION@/$(VERSION)/' \
		-e "s/@DATE@/$$(date -Ru -d @"$${SOURCE_DATE_EPOCH:-$$(date +%s)}")/" \
		$(distdir)/etc/packaging/slurm-stage.spec $(distdir)/etc/packaging/debian/changelog

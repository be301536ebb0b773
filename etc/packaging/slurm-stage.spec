# rpmbuild -tb slurm-stage-VERSION.tar.gz; add "--without plugin" where Slurm has no headers.
%bcond_without plugin
# Only mounts need libfuse.
%global __requires_exclude ^libfuse3[.]so

Name:           slurm-stage
Version:        @VERSION@
Release:        1%{?dist}
Summary:        Stage-in and stage-out options for Slurm's sbatch
License:        GPL-2.0-or-later
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc make lowdown libcsv-devel
BuildRequires:  pkgconfig(libcurl) >= 7.76 pkgconfig(openssl) >= 3.0 pkgconfig(json-c) >= 0.14
BuildRequires:  pkgconfig(libarchive) >= 3.4 pkgconfig(expat) pkgconfig(yaml-0.1)
BuildRequires:  pkgconfig(libisal) pkgconfig(zlib) pkgconfig(cmocka) pkgconfig(fuse3) >= 3.7
%if %{with plugin}
BuildRequires:  slurm-devel
%endif

# Slurm loads only plugins that were built against its own release. The dependency on that
# release's libslurm, which rpm finds by itself, keeps the two in step.
Requires:       slurm
Requires:       sstage%{?_isa} = %{version}-%{release}
Requires(preun): grep

%description
This SPANK plugin has sstage copy a batch job's inputs to node-local scratch
before its script starts, and its outputs back before the job ends.

Install it on compute and login nodes. It does nothing until plugstack.conf
names it.

%package -n sstage
Summary:        Stage a job's files in and out of node-local scratch
Requires:       ca-certificates
# Loaded on demand, so rpm cannot find it by itself.
Requires:       libarchive%{?_isa}
Recommends:     fuse3 fuse3-libs%{?_isa}

%description -n sstage
sstage copies a command's inputs from S3, Google Cloud Storage, Azure, the web
or a shared file system to local scratch, and its outputs back in a declared
order. It works alone, with or without Slurm, and is the helper of the Slurm
plugin in the slurm-stage package.

%prep
%setup -q

%build
%configure --docdir=%{_docdir}/sstage %{!?with_plugin:--disable-plugin}
%make_build

%install
%make_install
%if %{with plugin}
install etc/packaging/check-unused %{buildroot}%{_libexecdir}/%{name}
%endif

%check
%make_build check

%if %{with plugin}
%preun
[ "$1" -gt 0 ] || %{_libexecdir}/%{name}/check-unused

%files
%dir %{_libdir}/slurm
%{_libdir}/slurm/spank_stage.so
%{_libexecdir}/%{name}
%{_datadir}/%{name}/*.conf
%endif

%files -n sstage
%license LICENSE
%doc %{_docdir}/sstage
%{_bindir}/sstage
%{_bindir}/sstage-mount
%{_datadir}/bash-completion/completions/sstage
%dir %{_datadir}/%{name}
%{_datadir}/%{name}/stage.yaml
%{_mandir}/man?/*

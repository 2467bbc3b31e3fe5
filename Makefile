PREFIX ?= /usr/local
DESTDIR ?=
BUILD ?= build
GO ?= go
# The release, and then the count of commits, so that packages of later commits upgrade earlier ones.
RELEASE := 0.1
VERSION ?= $(RELEASE).$(shell git rev-list --count HEAD 2>/dev/null || echo 0)
CFLAGS ?= -O2

LIBEXEC := $(BUILD)/libexec/gpuwrap
LIBRARIES := $(LIBEXEC)/libgpuwrap-flush.so $(LIBEXEC)/libgpuwrap-guard.so
PYTHON := $(patsubst wrapper/%,$(LIBEXEC)/%,$(wildcard wrapper/python/*.py))
PLUGIN := $(LIBEXEC)/spank_gpuwrap.so
# The directory that holds slurm/spank.h: beside the srun on PATH, or else the system's. Without one, the plugin is left out.
SRUN_PREFIX := $(patsubst %/bin/srun,%,$(shell command -v srun))
SLURM_INCLUDE ?= $(patsubst %/slurm/spank.h,%,$(firstword $(wildcard $(addsuffix /include/slurm/spank.h,$(SRUN_PREFIX) /usr/local /usr))))
SLURM_HEADERS := $(if $(SLURM_INCLUDE),$(wildcard $(SLURM_INCLUDE)/slurm/spank.h))
PLUGIN_IF_ANY := $(if $(SLURM_HEADERS)$(wildcard $(PLUGIN)),$(PLUGIN))
HOOKS := prolog epilog task-prolog
# Each is SOURCE:DESTINATION.
EXTRAS := docs/man/gpuwrap.1:share/man/man1/gpuwrap.1 docs/man/gpuwrap.toml.5:share/man/man5/gpuwrap.toml.5 \
	contrib/completion/gpuwrap.bash:share/bash-completion/completions/gpuwrap \
	contrib/completion/gpuwrap.zsh:share/zsh/site-functions/_gpuwrap \
	contrib/completion/gpuwrap.fish:share/fish/vendor_completions.d/gpuwrap.fish \
	etc/systemd/gpuwrap.service:lib/systemd/system/gpuwrap.service etc/systemd/gpuwrap.timer:lib/systemd/system/gpuwrap.timer \
	etc/systemd/gpuwrap-sampler.service:lib/systemd/system/gpuwrap-sampler.service

# The tag drops a Markdown library, whose start-up every task would pay for.
GO_BUILD := $(GO) build -trimpath -tags urfave_cli_no_docs -ldflags '-s -w -X main.version=$(VERSION)'
# go-nvml wraps deprecated calls, with a page of warnings for each.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

.PHONY: build programs plugin install uninstall package manual demo test unit check test-all lint bench fuzz soak test-packages test-vm test-gpu gpu-bundle clean

# $(BUILD) has the layout of an installation, so it runs in place.
build: programs $(LIBRARIES) $(PYTHON) $(PLUGIN_IF_ANY)
	$(if $(PLUGIN_IF_ANY),,@echo "The Slurm plugin is left out, as slurm/spank.h was not found; see docs/plugin.md")
	@for hook in $(HOOKS); do ln -sfn ../../bin/gpuwrap $(LIBEXEC)/$$hook; done

programs:
	$(GO_BUILD) -o $(BUILD)/bin/gpuwrap ./cmd/gpuwrap
	$(GO_BUILD) -o $(LIBEXEC)/gpuwrap-gpu ./cmd/gpuwrap-gpu

# libdl and libpthread are named for containers with a glibc before 2.34. The guard library needs its tail calls.
.SECONDEXPANSION:
$(LIBEXEC)/libgpuwrap-%.so: $$(wildcard wrapper/preload/%/*.[ch]) wrapper/preload/common.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -O2 -std=gnu11 -D_GNU_SOURCE -U_FORTIFY_SOURCE -Wall -Wextra -Werror -fPIC -fvisibility=hidden -shared \
		-Wl,-z,now,-z,nodelete,-z,defs $(LDFLAGS) -o $@ $(filter %.c,$^) -Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0

# The link gives the compiler Slurm's headers and not their neighbours, which may be another C library's.
# Without headers, one that was built earlier is kept as it is.
$(PLUGIN): $(if $(SLURM_HEADERS),$(wildcard wrapper/spank/*.[ch]))
	$(if $(SLURM_HEADERS),,$(error slurm/spank.h was not found; install Slurm's headers, or name their directory with SLURM_INCLUDE=DIR))
	@mkdir -p $(@D) $(BUILD)/include
	@ln -sfn "$(abspath $(SLURM_INCLUDE))/slurm" $(BUILD)/include/slurm
	$(CC) -I $(BUILD)/include $(CFLAGS) -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror -fPIC -shared \
		$(LDFLAGS) -o $@.new $(filter %.c,$^) -Wl,--no-as-needed -l:libdl.so.2
	@mv -f $@.new $@

# Always builds afresh, as the headers may be those of another release.
plugin:
	@$(MAKE) --no-print-directory --always-make $(PLUGIN)

$(LIBEXEC)/python/%: wrapper/python/%
	install -D -m 644 $< $@

# Each file arrives by rename, as running jobs use the old ones.
install: build
	install -d -m 755 "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/libexec" "$(DESTDIR)$(PREFIX)/libexec/gpuwrap" \
		"$(DESTDIR)$(PREFIX)/libexec/gpuwrap/python"
	for file in bin/gpuwrap libexec/gpuwrap/gpuwrap-gpu $(LIBRARIES:$(BUILD)/%=%) $(PYTHON:$(BUILD)/%=%) $(PLUGIN_IF_ANY:$(BUILD)/%=%); do \
		target="$(DESTDIR)$(PREFIX)/$$file"; \
		case $$file in *.py) mode=644;; *) mode=755;; esac; \
		install -m $$mode $(BUILD)/$$file "$$target.new" && mv -f "$$target.new" "$$target" || exit; \
	done
	for hook in $(HOOKS); do ln -sfn ../../bin/gpuwrap "$(DESTDIR)$(PREFIX)/libexec/gpuwrap/$$hook"; done
	put() { install -D -m 644 "$$1" "$(DESTDIR)$(PREFIX)/$$2"; }; umask 022; set -e; \
	for file in gpuwrap.toml slurm.conf plugstack.conf enroot.fstab; do put etc/$$file share/gpuwrap/$$file; done; \
	for file in README.md LICENSE docs/*.md docs/*.png contrib/*.sbatch contrib/site/*; do put $$file share/doc/gpuwrap/$$file; done; \
	for pair in $(EXTRAS); do put $${pair%:*} $${pair#*:}; done
	sed -i 's|=/usr/|=$(PREFIX)/|' "$(DESTDIR)$(PREFIX)/share/gpuwrap/slurm.conf" "$(DESTDIR)$(PREFIX)/lib/systemd/system/"gpuwrap*.service
	sed -i 's| /usr/libexec/| $(PREFIX)/libexec/|' "$(DESTDIR)$(PREFIX)/share/gpuwrap/plugstack.conf"

uninstall:
	cd "$(DESTDIR)$(PREFIX)" && rm -rf bin/gpuwrap libexec/gpuwrap share/gpuwrap share/doc/gpuwrap $(foreach pair,$(EXTRAS),$(lastword $(subst :, ,$(pair))))

# ARCH=arm64 builds for Arm.
package:
	packaging/build.sh $(VERSION) $(ARCH)

manual:
	$(GO) run -tags manual ./cmd/gpuwrap .

demo: build
	@contrib/demo.sh $(BUILD)

# Installs what the tests need, then runs them.
test:
	test/setup.sh
	$(MAKE) check

# Needs no root, Slurm or nsys.
unit:
	test/unit.sh

# Runs the tests with what is installed.
check:
	test/run.sh -short ./...

test-all:
	test/setup.sh --all
	test/run.sh -timeout 30m ./...

lint:
	test/lint.sh

bench: build
	$(GO) run ./test/bench $(BUILD) $(SUITES)

fuzz:
	grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' internal | sed 's|/[^/]*:func | |' | while read -r package fuzzer; do \
		$(GO) test -run='^$$' -fuzz="^$$fuzzer$$" -fuzzminimizetime=10x -fuzztime=$(or $(TIME),1m) ./$$package || exit; \
	done

soak:
	GPUWRAP_TEST_SOAK=$(or $(JOBS),500) test/run.sh ./test/cluster -run Soak -timeout 2h -v

test-packages: package
	test/packages/rpm.sh dist/gpuwrap-$(VERSION)-1.x86_64.rpm

test-vm:
	test/packages/vm.sh

# ARGS goes to the suite, as in ARGS='--slurm ray'.
test-gpu: build
	python3 test/gpu/suite.py $(BUILD) $(ARGS)

gpu-bundle:
	packaging/gpu-bundle.sh $(VERSION) dist/gpuwrap-gpu-suite.tar.gz

clean:
	rm -rf $(BUILD) dist

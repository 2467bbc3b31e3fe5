PREFIX ?= /usr/local
DESTDIR ?=
BUILD ?= build
GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
CFLAGS ?= -O2

LIBEXEC := $(BUILD)/libexec/gpuwrap
LIBRARIES := $(LIBEXEC)/libgpuwrap-flush.so $(LIBEXEC)/libgpuwrap-guard.so
PYTHON := $(patsubst wrapper/%,$(LIBEXEC)/%,$(wildcard wrapper/python/*.py))
HOOKS := prolog epilog task-prolog

# The tag drops a Markdown library, whose start-up every task would pay for.
GO_BUILD := $(GO) build -trimpath -tags urfave_cli_no_docs -ldflags '-s -w -X main.version=$(VERSION)'
# go-nvml wraps deprecated calls, with a page of warnings for each.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

.PHONY: build programs install uninstall demo test check lint bench test-gpu clean

# $(BUILD) has the layout of an installation, so it runs in place.
build: programs $(LIBRARIES) $(PYTHON)
	@for hook in $(HOOKS); do ln -sfn ../../bin/gpuwrap $(LIBEXEC)/$$hook; done

programs:
	$(GO_BUILD) -o $(BUILD)/bin/gpuwrap ./cmd/gpuwrap
	$(GO_BUILD) -o $(LIBEXEC)/gpuwrap-gpu ./cmd/gpuwrap-gpu

# libdl and libpthread are named for containers with a glibc before 2.34.
$(LIBEXEC)/libgpuwrap-flush.so: LIBS := -Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0
$(LIBEXEC)/libgpuwrap-%.so: wrapper/preload/%.c wrapper/preload/session.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -std=gnu11 -Wall -Wextra -Werror -fPIC -fvisibility=hidden -shared \
		-Wl,-z,now,-z,nodelete,-z,defs $(LDFLAGS) -o $@ $< $(LIBS)

$(LIBEXEC)/python/%: wrapper/python/%
	install -D -m 644 $< $@

# Each file arrives by rename, as running jobs use the old ones.
install: build
	install -d -m 755 "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/libexec" "$(DESTDIR)$(PREFIX)/libexec/gpuwrap" \
		"$(DESTDIR)$(PREFIX)/libexec/gpuwrap/python"
	for file in bin/gpuwrap libexec/gpuwrap/gpuwrap-gpu $(LIBRARIES:$(BUILD)/%=%) $(PYTHON:$(BUILD)/%=%); do \
		target="$(DESTDIR)$(PREFIX)/$$file"; \
		case $$file in *.py) mode=644;; *) mode=755;; esac; \
		install -m $$mode $(BUILD)/$$file "$$target.new" && mv -f "$$target.new" "$$target" || exit; \
	done
	for hook in $(HOOKS); do ln -sfn ../../bin/gpuwrap "$(DESTDIR)$(PREFIX)/libexec/gpuwrap/$$hook"; done
	install -d -m 755 "$(DESTDIR)$(PREFIX)/share/gpuwrap"
	install -m 644 etc/gpuwrap.toml etc/slurm.conf etc/enroot.fstab "$(DESTDIR)$(PREFIX)/share/gpuwrap"

uninstall:
	rm -rf "$(DESTDIR)$(PREFIX)/bin/gpuwrap" "$(DESTDIR)$(PREFIX)/libexec/gpuwrap" "$(DESTDIR)$(PREFIX)/share/gpuwrap"

demo: build
	@contrib/demo.sh $(BUILD)

# Installs what the tests need, then runs them.
test:
	test/setup.sh
	$(MAKE) check

# Runs the tests with what is installed.
check:
	test/run.sh

lint:
	test/lint.sh

bench: build
	$(GO) run ./test/bench $(BUILD) $(SUITES)

test-gpu: build
	python3 test/gpu/suite.py $(BUILD)

clean:
	rm -rf $(BUILD) dist

package tracefile

import (
	"archive/tar"
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// maxMembers is more files than the largest job has.
const maxMembers = 200_000

// Scratch makes a private directory in parent, or else in /tmp.
func Scratch(parent string) (string, error) {
	const prefix = "gpuwrap-convert-"
	if dir, err := os.MkdirTemp(parent, prefix); err == nil {
		return dir, nil
	}
	return os.MkdirTemp("/tmp", prefix)
}

// Expand writes a compressed file's content into a directory, and returns the new path.
func Expand(ctx context.Context, path, dir string) (string, error) {
	const name = "expanded"
	err := withContent(path, func(content Decoder) error { return newUnpacker(ctx, dir).write(name, content) })
	return filepath.Join(dir, name), err
}

// Unpack writes a bundle's regular files into an empty directory. It returns the names of the
// members that it left out, such as links. After an error, the members before it are there.
func Unpack(ctx context.Context, path string, format Format, dir string) (leftOut []string, err error) {
	u := newUnpacker(ctx, dir)
	if format == Zip {
		err = u.unzip(path)
	} else {
		err = withContent(path, u.untar)
	}
	return u.leftOut, err
}

func withContent(path string, use func(Decoder) error) error {
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := Decompress(file)
	if err != nil {
		return err
	}
	defer content.Close()
	return use(content)
}

// unpacker writes within one directory, and never fills its disk: a small file can expand without end.
type unpacker struct {
	ctx     context.Context
	dir     string
	room    int64
	members int
	leftOut []string
}

func newUnpacker(ctx context.Context, dir string) *unpacker {
	u := &unpacker{ctx: ctx, dir: dir, room: 64 * units.GiB}
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) == nil && disk.Blocks > 0 {
		u.room = int64(disk.Bavail) * disk.Bsize / 2
	}
	return u
}

func (u *unpacker) untar(content Decoder) error {
	members := tar.NewReader(content)
	for {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return checkSum(content)
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return fmt.Errorf("the tar file is damaged or cut short: %w", err)
		}
		switch header.Typeflag {
		case tar.TypeDir, tar.TypeXGlobalHeader:
		case tar.TypeReg, tar.TypeGNUSparse:
			if err := u.write(header.Name, members); err != nil {
				return fmt.Errorf("%s: %w", header.Name, err)
			}
		default:
			u.leaveOut(header.Name)
		}
	}
}

// checkSum reads the padding after a tar file's end, since only then does the decoder compare its checksum.
func checkSum(content Decoder) error {
	const mostPadding = 16 * units.MiB
	if _, err := io.Copy(io.Discard, io.LimitReader(content, mostPadding)); err != nil {
		return fmt.Errorf("%w; what it holds may be wrong", content.explain(err))
	}
	return nil
}

// openZip also reads members in bzip2, zstd and xz.
func openZip(path string) (*zip.ReadCloser, error) {
	members, err := zip.OpenReader(path)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		if _, isCompressed, _ := readHead(path, 1); isCompressed {
			return nil, Unsupported("this is a zip file that was compressed once more; decompress it first")
		}
		return nil, fmt.Errorf("the zip file is damaged or cut short: %w", err)
	}
	const inBzip2, inZstd, inXZ = 12, 93, 95
	for _, method := range []uint16{inBzip2, inZstd, inXZ} {
		members.RegisterDecompressor(method, func(member io.Reader) io.ReadCloser {
			content, err := Decompress(member)
			if err != nil {
				return io.NopCloser(strings.NewReader("")) // the zip package then finds it too short
			}
			return io.NopCloser(content)
		})
	}
	return members, nil
}

func (u *unpacker) unzip(path string) error {
	members, err := openZip(path)
	if err != nil {
		return err
	}
	defer members.Close()
	var problems []error
	for _, member := range members.File {
		const encrypted = 1
		switch {
		case member.Mode().IsDir():
		case !member.Mode().IsRegular():
			u.leaveOut(member.Name)
		case member.Flags&encrypted != 0:
			problems = append(problems, fmt.Errorf("%s is encrypted", member.Name))
		default:
			problems = append(problems, u.writeZipped(member))
		}
		if u.ctx.Err() != nil || u.room < 0 || u.members > maxMembers {
			break
		}
	}
	return errors.Join(problems...)
}

func (u *unpacker) writeZipped(member *zip.File) error {
	content, err := member.Open()
	if err == nil {
		err = u.write(member.Name, content)
		_ = content.Close()
	}
	if errors.Is(err, zip.ErrAlgorithm) {
		err = Unsupported("its kind of compression is not supported; unpack it first")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", member.Name, err)
	}
	return nil
}

func (u *unpacker) leaveOut(name string) {
	if len(u.leftOut) < maxMembers {
		u.leftOut = append(u.leftOut, name)
	}
}

// write keeps a name such as ../x within the directory. That holds no links, so no name can lead out of it.
func (u *unpacker) write(name string, content io.Reader) error {
	u.members++
	if u.members > maxMembers {
		return fmt.Errorf("there are more than %s", units.Plural(maxMembers, "file"))
	}
	path := filepath.Join(u.dir, filepath.Clean("/"+name))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		u.leaveOut(name)
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(u.copy(file, content), file.Close())
}

func (u *unpacker) copy(file *os.File, content io.Reader) error {
	for u.ctx.Err() == nil {
		copied, err := io.CopyN(file, content, 4*units.MiB)
		u.room -= copied
		switch {
		case u.room < 0:
			return errors.New("unpacking it would take over half of the free space in " + filepath.Dir(u.dir) + "; point TMPDIR at a larger disk")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
	return u.ctx.Err()
}

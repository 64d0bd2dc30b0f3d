package rsa2

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func spellings(der []byte) []string {
	text := string(pem.EncodeToMemory(&pem.Block{Type: "SOME KEY", Bytes: der}))
	return []string{
		text, base64.StdEncoding.EncodeToString(der) + "\n",
		strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", `\n`), strings.ReplaceAll(text, "\n", " "),
	}
}

func TestKeys(t *testing.T) {
	ours, theirs := must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 2048))
	private := append(spellings(x509.MarshalPKCS1PrivateKey(ours)), spellings(must(x509.MarshalPKCS8PrivateKey(ours)))...)

	t.Run("AreReadInEveryUsualForm", func(t *testing.T) {
		certificate := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, theirs.Public(), theirs))
		for _, der := range [][]byte{x509.MarshalPKCS1PublicKey(&theirs.PublicKey), must(x509.MarshalPKIXPublicKey(theirs.Public())), certificate} {
			public := spellings(der)
			for i := range private {
				keys, err := ParseKeys(private[i], public[i%len(public)])
				if err != nil || !keys.private.Equal(ours) || !keys.public.Equal(theirs.Public()) {
					t.Errorf("spelling %d: %v", i, err)
				}
			}
		}
	})

	t.Run("OfTheWrongOwnerOrSizeAreRefused", func(t *testing.T) {
		for want, key := range map[string]*rsa.PrivateKey{"your own": ours, "2048 bits": must(rsa.GenerateKey(rand.Reader, 1024))} {
			_, err := ParseKeys(private[0], spellings(x509.MarshalPKCS1PublicKey(&key.PublicKey))[0])
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v; want %q", err, want)
			}
		}
	})
}

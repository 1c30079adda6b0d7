package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const (
	certFile  = "serving.crt"
	keyFile   = "serving.key"
	tokenFile = "tokens.csv"
	// Limited users are service accounts in this namespace.
	userNamespace = "kube-system"
)

// connect makes the credentials and clients for an API server that is yet to start at host.
func (e *Env) connect(host string) error {
	chain, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return err
	}
	certificates, err := cert.ParseCertsPEM(chain)
	if err != nil {
		return err
	}
	authority, err := cert.EncodeCertificates(certificates[len(certificates)-1])
	if err != nil {
		return err
	}
	token := rand.Text()
	if err := errors.Join(
		os.WriteFile(e.path(certFile), chain, 0o600),
		os.WriteFile(e.path(keyFile), key, 0o600),
		os.WriteFile(e.path(tokenFile), []byte(token+",admin,admin,system:masters\n"), 0o600),
	); err != nil {
		return err
	}
	e.Config = &rest.Config{
		Host:            host,
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: authority},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	if e.Dynamic, err = dynamic.NewForConfig(e.Config); err != nil {
		return err
	}
	protobuf := rest.CopyConfig(e.Config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	if e.Client, err = kubernetes.NewForConfig(protobuf); err != nil {
		return err
	}
	e.Kubeconfig, err = e.writeKubeconfig("admin", token)
	return err
}

func (e *Env) writeKubeconfig(user, token string) (string, error) {
	const name = "berth"
	config := clientcmdapi.NewConfig()
	config.Clusters[name] = &clientcmdapi.Cluster{Server: e.Config.Host, CertificateAuthorityData: e.Config.CAData}
	config.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: token}
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: user}
	config.CurrentContext = name
	path := e.newPath(user + ".kubeconfig")
	return path, clientcmd.WriteToFile(*config, path)
}

// ServiceAccountKubeconfig writes a kubeconfig with a token of an existing service account, and returns its path.
func (e *Env) ServiceAccountKubeconfig(ctx context.Context, namespace, name string) (string, error) {
	accounts := e.Client.CoreV1().ServiceAccounts(namespace)
	issued, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("getting a token for %s/%s: %w", namespace, name, err)
	}
	return e.writeKubeconfig(name, issued.Status.Token)
}

// UserKubeconfig makes a user who has only these ClusterRoles, such as "system:kube-scheduler", and returns the path
// of its kubeconfig. Grant gives it more.
func (e *Env) UserKubeconfig(ctx context.Context, user string, roles ...string) (string, error) {
	if err := e.Create(ctx, &corev1.ServiceAccount{ObjectMeta: named(userNamespace, user)}); err != nil {
		return "", err
	}
	for _, role := range roles {
		if err := e.bind(ctx, user, role); err != nil {
			return "", err
		}
	}
	return e.ServiceAccountKubeconfig(ctx, userNamespace, user)
}

// Grant adds cluster-wide rights to a user from UserKubeconfig, and returns once they are in force.
func (e *Env) Grant(ctx context.Context, user string, rules ...rbacv1.PolicyRule) error {
	role := user + "-" + strings.ToLower(rand.Text())
	if err := e.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: named("", role), Rules: rules}); err != nil {
		return err
	}
	return e.bind(ctx, user, role)
}

// Rule allows verbs on resources, both separated by spaces.
func Rule(group, resources, verbs string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs),
	}
}

func (e *Env) bind(ctx context.Context, user, roleName string) error {
	role, err := e.Client.RbacV1().ClusterRoles().Get(ctx, roleName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	err = e.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("", user+"-"+roleName),
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: userNamespace, Name: user}},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: roleName},
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	// The authorizer reads from a cache.
	for _, rule := range role.Rules {
		if len(rule.Resources) == 0 || len(rule.ResourceNames) > 0 {
			continue
		}
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + userNamespace + ":" + user,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0],
			},
		}}
		err := Eventually(ctx, user+" to have the role "+roleName, func(ctx context.Context) error {
			answer, err := e.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			if err == nil && !answer.Status.Allowed {
				return errors.New("not allowed")
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

package auth

import (
	"slices"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	fleetv1 "github.com/rattan-dev/rattan/proto/rattan/fleet/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

var (
	anyone            = []Role{"", Viewer, Editor, Agent, Admin, Service, Gateway}
	loggedIn          = []Role{Viewer, Editor, Agent, Admin, Service, Gateway}
	readers           = []Role{Viewer, Editor, Admin, Service}
	editors           = []Role{Editor, Admin}
	admins            = []Role{Admin}
	agents            = []Role{Agent, Admin}
	services          = []Role{Service}
	servers           = []Role{Service, Gateway}
	adminsAndServices = []Role{Admin, Service}
)

// MayCall reports whether a role may call an RPC, named as in "/package.Service/Method".
func (r Role) MayCall(method string) bool { return slices.Contains(rules[method], r) }

// rules names the roles that may call each RPC. Where logins are on, nobody may call one that has
// no row. Which records an editor may write is for the registry to say.
var rules = map[string][]Role{
	registryv1.RegistryService_GetApp_FullMethodName:    readers,
	registryv1.RegistryService_ListApps_FullMethodName:  readers,
	registryv1.RegistryService_PutApp_FullMethodName:    editors,
	registryv1.RegistryService_UpdateApp_FullMethodName: editors,
	registryv1.RegistryService_DeleteApp_FullMethodName: editors,

	registryv1.RegistryService_GetTask_FullMethodName:    readers,
	registryv1.RegistryService_ListTasks_FullMethodName:  readers,
	registryv1.RegistryService_PutTask_FullMethodName:    editors,
	registryv1.RegistryService_UpdateTask_FullMethodName: editors,
	registryv1.RegistryService_DeleteTask_FullMethodName: editors,

	registryv1.RegistryService_GetAcl_FullMethodName:    readers,
	registryv1.RegistryService_ListAcls_FullMethodName:  readers,
	registryv1.RegistryService_PutAcl_FullMethodName:    editors,
	registryv1.RegistryService_UpdateAcl_FullMethodName: editors,
	registryv1.RegistryService_DeleteAcl_FullMethodName: editors,

	registryv1.RegistryService_GetProxyGroup_FullMethodName:     readers,
	registryv1.RegistryService_ListProxyGroups_FullMethodName:   readers,
	registryv1.RegistryService_PutProxyGroup_FullMethodName:     admins,
	registryv1.RegistryService_UpdateProxyGroup_FullMethodName:  admins,
	registryv1.RegistryService_DeleteProxyGroup_FullMethodName:  admins,
	registryv1.RegistryService_PromoteProxyGroup_FullMethodName: admins,

	registryv1.RegistryService_GetCertificate_FullMethodName:    readers,
	registryv1.RegistryService_ListCertificates_FullMethodName:  readers,
	registryv1.RegistryService_PutCertificate_FullMethodName:    admins,
	registryv1.RegistryService_UpdateCertificate_FullMethodName: admins,
	registryv1.RegistryService_DeleteCertificate_FullMethodName: admins,

	registryv1.RegistryService_GetEnsemble_FullMethodName:    readers,
	registryv1.RegistryService_ListEnsembles_FullMethodName:  readers,
	registryv1.RegistryService_PutEnsemble_FullMethodName:    admins,
	registryv1.RegistryService_UpdateEnsemble_FullMethodName: admins,
	registryv1.RegistryService_DeleteEnsemble_FullMethodName: admins,
	registryv1.RegistryService_RetryEnsemble_FullMethodName:  admins,

	registryv1.RegistryService_GetFirewall_FullMethodName:    readers,
	registryv1.RegistryService_ListFirewalls_FullMethodName:  readers,
	registryv1.RegistryService_PutFirewall_FullMethodName:    admins,
	registryv1.RegistryService_UpdateFirewall_FullMethodName: admins,
	registryv1.RegistryService_DeleteFirewall_FullMethodName: admins,

	registryv1.RegistryService_ListHistory_FullMethodName: readers,
	registryv1.RegistryService_ListChanges_FullMethodName: readers,
	registryv1.RegistryService_Rollback_FullMethodName:    editors,
	registryv1.RegistryService_Backup_FullMethodName:      admins,
	registryv1.RegistryService_Restore_FullMethodName:     admins,

	registryv1.RegistryService_Apply_FullMethodName:               editors,
	registryv1.RegistryService_ApplyStream_FullMethodName:         editors,
	registryv1.RegistryService_PutBambooService_FullMethodName:    editors,
	registryv1.RegistryService_DeleteBambooService_FullMethodName: editors,
	registryv1.RegistryService_RefreshSource_FullMethodName:       editors,
	registryv1.RegistryService_Watch_FullMethodName:               readers,
	registryv1.RegistryService_GetStore_FullMethodName:            readers,
	registryv1.RegistryService_WatchStore_FullMethodName:          readers,
	registryv1.RegistryService_ListSources_FullMethodName:         readers,
	registryv1.RegistryService_ConfirmRemoval_FullMethodName:      admins,
	registryv1.RegistryService_WatchUnmasked_FullMethodName:       adminsAndServices,
	registryv1.RegistryService_HoldSections_FullMethodName:        services,

	registryv1.RegistryService_GetCaller_FullMethodName:         loggedIn,
	registryv1.RegistryService_CreateToken_FullMethodName:       admins,
	registryv1.RegistryService_ListTokens_FullMethodName:        admins,
	registryv1.RegistryService_RevokeToken_FullMethodName:       admins,
	registryv1.RegistryService_RevokeCertificate_FullMethodName: admins,
	registryv1.RegistryService_ListRevocations_FullMethodName:   admins,
	registryv1.RegistryService_WatchAccess_FullMethodName:       servers,

	fleetv1.FleetService_ShareAgents_FullMethodName: services,

	rendererv1.RendererService_Subscribe_FullMethodName:       agents,
	rendererv1.RendererService_RenderGroup_FullMethodName:     readers,
	rendererv1.RendererService_RenderEnsemble_FullMethodName:  readers,
	rendererv1.RendererService_ListRoutes_FullMethodName:      readers,
	rendererv1.RendererService_Explain_FullMethodName:         readers,
	rendererv1.RendererService_ListAgents_FullMethodName:      readers,
	rendererv1.RendererService_WaitForAgents_FullMethodName:   readers,
	rendererv1.RendererService_PreviewTemplate_FullMethodName: admins,

	validatorv1.ValidatorService_ValidateRecords_FullMethodName:  readers,
	validatorv1.ValidatorService_ValidateFiles_FullMethodName:    readers,
	validatorv1.ValidatorService_TraceFlows_FullMethodName:       readers,
	validatorv1.ValidatorService_FixRules_FullMethodName:         readers,
	validatorv1.ValidatorService_ValidateSections_FullMethodName: adminsAndServices,
	validatorv1.OutputService_CheckOutput_FullMethodName:         services,

	healthv1.Health_Check_FullMethodName:                                   anyone,
	healthv1.Health_List_FullMethodName:                                    anyone,
	healthv1.Health_Watch_FullMethodName:                                   anyone,
	reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName:      loggedIn,
	reflectionv1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: loggedIn,
}

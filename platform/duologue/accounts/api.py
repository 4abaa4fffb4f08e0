from typing import Any, cast

from django.db import transaction
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from duologue.accounts import members
from duologue.accounts.access import Access, get_member_projects, require_access
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Membership, Project, Role, User
from duologue.accounts.projects import create_project, get_template_choices


def build_id_field() -> serializers.IntegerField:
    return serializers.IntegerField(min_value=1, max_value=2**63 - 1)


class ProjectViewSet(viewsets.GenericViewSet):
    """Checks `permission` for the project in the URL and narrows `queryset` to that project."""

    permission = "can_manage"
    project_field = "project"
    lookup_value_converter = "id"
    access: Access

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        self.access = require_access(self.permission, self.kwargs["project_id"], cast(User, request.user))
        request.access = self.access  # type: ignore[attr-defined]  # filters read it here, as in views

    def get_queryset(self) -> QuerySet[Any]:
        return super().get_queryset().filter(**{self.project_field: self.kwargs.get("project_id", 0)})

    def get_validated_data(self, serializer_class: type[serializers.Serializer]) -> dict[str, Any]:
        serializer = serializer_class(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data


class ReadableViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    pass


class ProjectSerializer(serializers.ModelSerializer):
    template = serializers.ChoiceField(get_template_choices(), write_only=True, required=False)

    class Meta:
        model = Project
        fields = ["id", "name", "language", "template", "created_at"]

    def create(self, validated_data: dict[str, Any]) -> Project:
        return create_project(actor=self.context["request"].user, **validated_data)


class Projects(mixins.CreateModelMixin, viewsets.ReadOnlyModelViewSet):
    """The projects you have a role in. Site admins see all, and create new ones."""

    queryset = Project.objects.all()
    serializer_class = ProjectSerializer
    lookup_value_converter = "id"

    def get_queryset(self) -> QuerySet[Project]:
        return get_member_projects(cast(User, self.request.user))

    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if not cast(User, request.user).is_site_admin:
            raise exceptions.PermissionDenied
        return super().create(request, *args, **kwargs)


class RolesSerializer(serializers.Serializer):
    roles = serializers.ListField(child=serializers.ChoiceField(Role.choices))
    team = serializers.CharField(max_length=80, required=False, allow_blank=True, allow_null=True)
    suspended = serializers.BooleanField(required=False)


class PersonUpdateSerializer(RolesSerializer):
    username = serializers.CharField(max_length=40, required=False)
    name = serializers.CharField(max_length=80, required=False, allow_blank=True)


class PersonSerializer(RolesSerializer):
    id = serializers.IntegerField(source="user_id", read_only=True)
    username = serializers.CharField(source="user.username", max_length=40)
    name = serializers.CharField(source="user.name", max_length=80, required=False, allow_blank=True)


class InvitationSerializer(serializers.Serializer):
    person = PersonSerializer(source="membership")
    link = serializers.URLField(allow_null=True, help_text="Null when the person already had an account.")


class People(ReadableViewSet):
    """The project's people and their roles. A team lead sees their own team."""

    queryset = Membership.objects.none()
    serializer_class = PersonSerializer
    lookup_field = "user_id"
    permission = "can_oversee"

    def get_queryset(self) -> QuerySet[Membership]:
        return self.access.get_visible_memberships().select_related("user", "team")

    @extend_schema(responses={201: InvitationSerializer})
    def create(self, request: Request, project_id: int) -> Response:
        data = self.get_validated_data(PersonSerializer)
        invitation = members.add_member(
            access=self.access, roles=data["roles"], team=data.get("team") or "", **data["user"]
        )
        return Response(InvitationSerializer(invitation).data, status=201)

    @extend_schema(request=PersonUpdateSerializer)
    @transaction.atomic
    def update(self, request: Request, project_id: int, user_id: int) -> Response:
        """Replaces the person's roles. An empty list ends their access. Omitted fields do not change."""
        lock_project(project_id)
        membership = self.get_object()
        data = self.get_validated_data(PersonUpdateSerializer)
        names = {field: data.pop(field, getattr(membership.user, field)) for field in ("username", "name")}
        members.rename_member(access=self.access, membership=membership, **names)
        members.update_membership(access=self.access, membership=membership, **data)
        return Response(PersonSerializer(membership).data)

    @extend_schema(request=None, responses=InvitationSerializer)
    @action(detail=True, methods=["post"])
    def link(self, request: Request, project_id: int, user_id: int) -> Response:
        """Issues a new sign-in link, which ends the earlier one."""
        invitation = members.reissue_link(membership=self.get_object(), actor=self.access.user)
        return Response(InvitationSerializer(invitation).data)

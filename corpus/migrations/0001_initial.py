import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import corpus.topics


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("jobs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Article",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.BigIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("accepted", "Accepted"),
                            ("held", "Held"),
                            ("rejected", "Rejected"),
                            ("imported", "From a corpus"),
                            ("training", "For training only"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("empty", "No text"),
                            ("too_short", "Too short"),
                            ("too_long", "Too long"),
                            ("out_of_dates", "Outside the dates"),
                            ("sensitive", "Sensitive"),
                            ("off_topic", "Off topic"),
                            ("duplicate", "Duplicate"),
                            ("unsuitable", "Unsuitable"),
                            ("withdrawn", "Withdrawn"),
                            ("no_label", "No label"),
                            ("unknown_label", "Unknown label"),
                            ("reads_sensitive", "Reads as sensitive"),
                            ("reported", "Reported by annotators"),
                        ],
                        max_length=20,
                    ),
                ),
                ("topic", models.CharField(blank=True, max_length=100)),
                ("label", models.CharField(blank=True, max_length=100)),
                ("guess", models.CharField(blank=True, max_length=20)),
                ("confidence", models.FloatField(null=True)),
                ("duplicate_of", models.BigIntegerField(null=True)),
                ("decided", models.BooleanField(db_default=False)),
                ("places_taken", models.PositiveSmallIntegerField(db_default=0)),
                ("edition", models.PositiveSmallIntegerField(db_default=1)),
                ("length", models.PositiveIntegerField()),
                ("published_on", models.DateField(null=True)),
                ("source_id", models.TextField(blank=True, db_default="")),
                ("note", models.TextField(blank=True, db_default="")),
                ("fingerprint", models.BinaryField(null=True)),
                ("url", models.TextField(blank=True)),
                ("title", models.TextField(blank=True)),
                ("text", models.TextField(blank=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="articles", to="accounts.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ArticleSettings",
            fields=[
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="accounts.project",
                    ),
                ),
                (
                    "min_length",
                    models.PositiveIntegerField(default=200, verbose_name="Shortest article, in characters"),
                ),
                (
                    "max_length",
                    models.PositiveIntegerField(
                        default=1500,
                        validators=[django.core.validators.MaxValueValidator(20000)],
                        verbose_name="Longest article, in characters",
                    ),
                ),
                ("earliest", models.DateField(blank=True, null=True, verbose_name="Published on or after")),
                ("latest", models.DateField(blank=True, null=True, verbose_name="Published on or before")),
                ("topics", models.JSONField(default=corpus.topics.default_topics)),
                ("block_list", models.TextField(blank=True, help_text="One term a line.", verbose_name="Block list")),
                ("aliases", models.JSONField(default=dict)),
                (
                    "duplicate_overlap",
                    models.FloatField(
                        default=0.8,
                        validators=[
                            django.core.validators.MinValueValidator(0.5),
                            django.core.validators.MaxValueValidator(1.0),
                        ],
                        verbose_name="Overlap that makes a duplicate",
                    ),
                ),
                (
                    "guess_confidence",
                    models.FloatField(
                        default=0.8,
                        validators=[
                            django.core.validators.MinValueValidator(0.5),
                            django.core.validators.MaxValueValidator(1.0),
                        ],
                        verbose_name="Confidence to trust a guess",
                    ),
                ),
                (
                    "sensitive_confidence",
                    models.FloatField(
                        default=0.9,
                        validators=[
                            django.core.validators.MinValueValidator(0.5),
                            django.core.validators.MaxValueValidator(1.0),
                        ],
                        verbose_name="Confidence to hold a labelled article as sensitive",
                    ),
                ),
                (
                    "dialogues_per_article",
                    models.PositiveSmallIntegerField(
                        default=3,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="Dialogues for each article",
                    ),
                ),
                ("quotas", models.JSONField(default=dict)),
                ("generation", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveSmallIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("violations", models.JSONField(null=True)),
                ("mention_claim", models.JSONField(null=True)),
                ("composition", models.JSONField(null=True)),
                ("scenario", models.TextField(blank=True)),
                ("transcript", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="SplitAssignment",
            fields=[
                (
                    "article",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="assignment",
                        serialize=False,
                        to="corpus.article",
                    ),
                ),
                (
                    "split",
                    models.CharField(choices=[("train", "Train"), ("dev", "Dev"), ("test", "Test")], max_length=5),
                ),
                ("official", models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name="ArticleCounts",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("numbers", models.BinaryField()),
                (
                    "article",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="corpus.article"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("seed", models.PositiveIntegerField()),
                ("size", models.PositiveIntegerField()),
                ("decision", models.CharField(blank=True, max_length=10)),
                ("sample", models.JSONField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="batches", to="accounts.project"
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="accounts.team"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ImportedCorpus",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("format", models.CharField(max_length=20)),
                ("source", models.TextField()),
                ("licence", models.TextField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="imported_corpora",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Dialogue",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("digest", models.BigIntegerField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Awaiting review"),
                            ("disputed", "Disputed"),
                            ("returned", "Returned"),
                            ("accepted", "Accepted"),
                            ("discarded", "Discarded"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("topic", models.CharField(blank=True, max_length=100)),
                ("revision_number", models.PositiveSmallIntegerField(db_default=1)),
                ("utterance_count", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("review_round", models.PositiveSmallIntegerField(db_default=1)),
                (
                    "priority",
                    models.PositiveSmallIntegerField(
                        choices=[(0, "Flagged"), (1, "Must Read"), (2, "Ordinary"), (3, "Frozen")], db_default=2
                    ),
                ),
                ("claimed_until", models.DateTimeField(null=True)),
                ("first_pass", models.BooleanField(null=True)),
                ("accepted_on", models.DateField(null=True)),
                ("is_credited", models.BooleanField(db_default=False)),
                ("rule_settings", models.JSONField(null=True)),
                (
                    "article",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="dialogues", to="corpus.article"
                    ),
                ),
                (
                    "batch",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="dialogues",
                        to="corpus.batch",
                    ),
                ),
                (
                    "claimed_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "partner_team",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.team",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="dialogues", to="accounts.project"
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.team",
                    ),
                ),
                (
                    "corpus",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="corpus.importedcorpus",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="article",
            name="corpus",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="corpus.importedcorpus",
            ),
        ),
        migrations.CreateModel(
            name="Release",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("key", models.CharField(max_length=100)),
                ("manifest", models.JSONField()),
                ("report", models.JSONField()),
                ("revision_ids", models.BinaryField()),
                (
                    "job",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="release", to="jobs.job"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="releases", to="accounts.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Sketch",
            fields=[
                (
                    "revision",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="corpus.revision",
                    ),
                ),
                ("fingerprint", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="revision",
            name="dialogue",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="revisions",
                to="corpus.dialogue",
            ),
        ),
        migrations.CreateModel(
            name="Flag",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("near_duplicate", "Near duplicate"),
                            ("personal_data", "Personal data"),
                            ("high_copy_rate", "High copy rate"),
                            ("pasted", "Pasted"),
                            ("too_fast", "Typed too fast"),
                            ("padding", "Padded with farewells"),
                            ("mention_claimed", "Mention pointed out"),
                        ],
                        db_index=True,
                        max_length=20,
                    ),
                ),
                ("details", models.JSONField()),
                (
                    "cleared_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "revision",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="flags", to="corpus.revision"
                    ),
                ),
            ],
            options={"ordering": ["id"]},
        ),
        migrations.CreateModel(
            name="Segment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("shelf", models.CharField(max_length=10)),
                ("is_full", models.BooleanField()),
                ("keys", models.BinaryField()),
                ("starts", models.BinaryField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Posting",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("symbol", models.PositiveIntegerField()),
                ("positions", models.BinaryField()),
                (
                    "segment",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="corpus.segment",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("files", models.JSONField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="uploads", to="accounts.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("review_round", models.PositiveSmallIntegerField()),
                (
                    "basis",
                    models.CharField(
                        choices=[("reading", "Reading"), ("settlement", "Settlement"), ("batch", "Batch")],
                        default="reading",
                        max_length=10,
                    ),
                ),
                (
                    "decision",
                    models.CharField(
                        choices=[("accept", "Accepted"), ("return", "Returned"), ("discard", "Discarded")],
                        max_length=10,
                    ),
                ),
                ("in_force", models.BooleanField(default=False)),
                ("agreed", models.BooleanField(null=True)),
                ("overturned", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("reasons", models.JSONField(blank=True, default=list)),
                ("comment", models.TextField(blank=True)),
                ("notes", models.JSONField(blank=True, default=dict)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="verdicts", to="accounts.project"
                    ),
                ),
                (
                    "reviewer",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "revision",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="verdicts", to="corpus.revision"
                    ),
                ),
            ],
            options={"ordering": ["id"]},
        ),
        migrations.CreateModel(
            name="Authorship",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("speaker", models.CharField(blank=True, max_length=1)),
                ("state", models.CharField(blank=True, max_length=10)),
                ("returns", models.PositiveSmallIntegerField(default=0)),
                ("utterances", models.PositiveIntegerField(default=0)),
                ("units", models.PositiveIntegerField(default=0)),
                ("copied_units", models.PositiveIntegerField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="authorships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "dialogue",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="authorships",
                        to="corpus.dialogue",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=[
                            "project",
                            "user",
                            "state",
                            "returns",
                            "utterances",
                            "units",
                            "copied_units",
                            "dialogue",
                        ],
                        name="authorship_figures",
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("dialogue", "user"), name="one_part_a_person")],
            },
        ),
        migrations.AddIndex(
            model_name="dialogue",
            index=models.Index(
                fields=["project", "state", "topic", "article", "utterance_count"], name="dialogue_counts"
            ),
        ),
        migrations.AddIndex(
            model_name="dialogue",
            index=models.Index(
                fields=["project", "state", "topic", "accepted_on", "first_pass"], name="dialogue_progress"
            ),
        ),
        migrations.AddIndex(
            model_name="dialogue",
            index=models.Index(fields=["project", "state", "priority", "id"], name="dialogue_queue"),
        ),
        migrations.AddIndex(
            model_name="dialogue",
            index=models.Index(
                fields=["project", "state", "id", "team", "partner_team", "revision_number"], name="dialogue_states"
            ),
        ),
        migrations.AddIndex(
            model_name="dialogue",
            index=models.Index(
                condition=models.Q(("claimed_by__isnull", False)), fields=["claimed_by"], name="dialogue_claims"
            ),
        ),
        migrations.AddIndex(
            model_name="dialogue",
            index=models.Index(condition=models.Q(("batch__isnull", False)), fields=["batch"], name="dialogue_batches"),
        ),
        migrations.AddConstraint(
            model_name="dialogue",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="one_dialogue_a_name"),
        ),
        migrations.AddConstraint(
            model_name="dialogue",
            constraint=models.UniqueConstraint(fields=("project", "digest"), name="one_row_a_dialogue"),
        ),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(fields=["project", "status", "reason", "length"], name="article_funnel"),
        ),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(
                fields=["project", "status", "topic", "places_taken", "id", "reason", "edition"], name="article_places"
            ),
        ),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(
                condition=models.Q(("places_taken__gt", 0)),
                fields=["project", "topic", "places_taken"],
                name="article_in_use",
            ),
        ),
        migrations.AddIndex(
            model_name="article", index=models.Index(fields=["project", "decided", "label"], name="article_labels")
        ),
        migrations.AddConstraint(
            model_name="article",
            constraint=models.UniqueConstraint(fields=("project", "digest"), name="one_row_an_article"),
        ),
        migrations.AddConstraint(
            model_name="release",
            constraint=models.UniqueConstraint(fields=("project", "number"), name="one_release_a_number"),
        ),
        migrations.AddField(
            model_name="sketch",
            name="dialogue",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="corpus.dialogue"
            ),
        ),
        migrations.AddField(
            model_name="sketch",
            name="project",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.project"
            ),
        ),
        migrations.AddConstraint(
            model_name="revision",
            constraint=models.UniqueConstraint(fields=("dialogue", "number"), name="one_revision_a_number"),
        ),
        migrations.AddIndex(
            model_name="posting", index=models.Index(fields=["segment", "symbol"], name="posting_symbols")
        ),
        migrations.AddIndex(
            model_name="verdict",
            index=models.Index(
                fields=["project", "basis", "reviewer", "decision", "agreed", "overturned"], name="verdict_figures"
            ),
        ),
        migrations.AddConstraint(
            model_name="verdict",
            constraint=models.UniqueConstraint(
                fields=("revision", "review_round", "reviewer", "basis"), name="one_verdict_a_reviewer_and_round"
            ),
        ),
        migrations.AddIndex(
            model_name="sketch", index=models.Index(fields=["project", "revision"], name="sketch_order")
        ),
    ]
